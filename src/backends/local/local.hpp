#pragma once

#include <functional>

#include "runtime/transport.hpp"

namespace lockstep {

/// Runs `rank_main` once for each rank, as threads of this process; rank 0 is the calling thread. If one
/// throws, the others are released from their collectives, and that error is thrown when all have ended.
void run_local_ranks(int64_t ranks, const std::function<void(Transport&)>& rank_main);

}  // namespace lockstep
