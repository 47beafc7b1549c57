#pragma once

#include "compile/blocks.hpp"
#include "compile/job.hpp"

namespace lockstep {

/// Turns a task's schedule into calls of its blocks, and adds what the schedule leaves unsaid: transfers
/// between stages, gathering weights, clearing and reducing the sums, and the optimizer.
Routine lower(const Job& job, const Task& task, const ShardedGraph& sharded, const GraphBlocks& blocks,
              ProgramBuilder& builder, int64_t rank);

Routine lower_setup(const Graph& graph, const GraphBlocks& blocks, ProgramBuilder& builder);

}  // namespace lockstep
