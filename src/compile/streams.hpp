#pragma once

#include "compile/program.hpp"

namespace lockstep {

/// Derives each call's waits from the buffers that it reads and writes, so none can be forgotten. A call
/// on another stream also waits for the compute call issued before it: it starts where lowering put it,
/// and may reuse whatever memory was free by then.
void order_streams(const Program& program, Routine& routine);

/// For each call, the first call that is sure to start after it has finished, or else the number of calls.
/// So is every call after that one.
std::vector<size_t> completion_points(const Program& program, const Routine& routine);

}  // namespace lockstep
