#pragma once

#include <array>

#include "compile/program.hpp"

namespace lockstep {

/// Fixes every buffer's offset, and the arena's size. Resident buffers come first. The others share the
/// rest, within a routine by their lifetimes, and between routines freely.
void allocate(Program& program);

/// The bytes of each Content that are alive when the arena is fullest.
std::array<int64_t, content_count> peak_bytes_by_content(const Program& program);

}  // namespace lockstep
