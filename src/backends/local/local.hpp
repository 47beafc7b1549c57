#pragma once

#include <functional>

#include "runtime/transport.hpp"

namespace lockstep {

/// Runs `rank_main` once for each rank, as threads of this process; rank 0 is the calling thread. If any
/// throw, the others are released from their collectives, and when all have ended the lowest rank's error is
/// thrown: a `PeerFailure` only if there is no other.
void run_local_ranks(int64_t ranks, const std::function<void(Transport&)>& rank_main);

/// The same, with rank i acting as if it ran on machine `nodes[i]`.
void run_local_ranks_on(std::span<const int64_t> nodes, const std::function<void(Transport&)>& rank_main);

}  // namespace lockstep
