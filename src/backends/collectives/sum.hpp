#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/dtype.hpp"

namespace lockstep::collectives {

/// Room for addends that have arrived and wait to be summed. Each time it fills, the ranks must meet again,
/// which can take a time slice on a busy core; that costs more than outgrowing the cache does.
inline constexpr int64_t staging_bytes = int64_t{4} << 20;
using Staging = std::array<std::byte, staging_bytes>;

/// The size of each of `count` equal pieces of the staging room, in whole cache lines.
int64_t staging_piece_bytes(int64_t count);

/// Adds element by element, from the first addend to the last; bf16 is added as fp32 and rounded once.
/// `out` may be one of the addends.
void sum(DType dtype, std::span<const std::byte* const> addends, std::span<std::byte> out);

}  // namespace lockstep::collectives
