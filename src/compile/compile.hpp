#pragma once

#include "compile/job.hpp"
#include "compile/program.hpp"

namespace lockstep {

/// Differentiate, recompute, shard, expand, cut into blocks, lower the schedule, order the streams, allocate.
/// It touches no device and allocates no tensor, so its cost depends on the layers and micro-batches, not on
/// their size or on the number of ranks.
Program compile(const Job& job, int64_t rank);

/// A task's graph as one rank runs it.
ShardedGraph local_graph(const Job& job, const Task& task, int64_t rank);

}  // namespace lockstep
