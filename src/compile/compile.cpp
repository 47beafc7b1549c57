#include "compile/compile.hpp"

#include "compile/allocate.hpp"
#include "compile/blocks.hpp"
#include "compile/expand/expand.hpp"
#include "compile/lifetimes.hpp"
#include "compile/lower.hpp"
#include "compile/shard.hpp"
#include "compile/streams.hpp"
#include "compile/update.hpp"
#include "graph/differentiate.hpp"

namespace lockstep {
namespace {

Divisions divisions_of(const Job& job) { return {job.mesh, job.splitting, job.tasks.front().graph}; }

/// Every rank numbers the axes alike, whichever of them its stages use.
void number_axes(ProgramBuilder& builder, const Job& job) {
  const ZeroPlan dense(job.zero, job.mesh);
  const ZeroPlan experts = dense.for_experts(job.splitting.expert_ranks);
  for (const SubAxis& axis : divisions_of(job).axes) builder.axis(axis);
  for (const SubAxis& axis : {dense.shards, dense.replicas, experts.shards, experts.replicas,
                              job.mesh.pipeline(), job.mesh.everyone()}) {
    if (axis.size > 1) builder.axis(axis);
  }
}

}  // namespace

ShardedGraph local_graph(const Job& job, const Task& task, int64_t rank) {
  const Divisions divisions = divisions_of(job);
  Graph graph = job.materializes_attention ? materialize_attention(task.graph) : task.graph;
  if (divisions.experts) graph = spread_experts(std::move(graph));
  if (task.optimizer) graph = add_recomputation(differentiate(graph), job.recompute, task.schedule.stages);
  ShardedGraph sharded = shard(graph, divisions, rank);
  Rewriter rewriter(sharded, divisions, rank);
  expand_ring_attention(rewriter);
  expand_experts(rewriter);
  // Each round of experts is a term of its own, and all chunks of the head together are one. The ranks that
  // share experts have at most a round for each of them.
  store_sums_as(job.gradient_dtype, sharded,
                task.schedule.micro_batches * job.mesh.ranks() / job.mesh.pipeline().size);
  expand_split_head(rewriter);
  overlap_row_transfers(rewriter);
  return sharded;
}

Program compile(const Job& job, int64_t rank) {
  Program program{job.mesh};
  ProgramBuilder builder(program, job.workspace_bytes);
  number_axes(builder, job);
  for (const Task& task : job.tasks) {
    const ShardedGraph sharded = local_graph(job, task, rank);
    const bool is_first = &task == &job.tasks.front();
    if (is_first) {
      program.parameters = ParameterTable(sharded, divisions_of(job), job.zero, task.schedule, rank);
      program.state = reserve_state(builder, job);
    }
    const GraphBlocks blocks = cut_into_blocks(sharded.graph, builder);
    if (is_first) program.routines.emplace(setup_routine, lower_setup(sharded.graph, blocks, builder));
    program.routines.emplace(task.name, lower(job, task, sharded, blocks, builder, rank));
  }
  gather_resident_weights(builder, program.routines[std::string(gather_routine)]);
  for (auto& [name, routine] : program.routines) order_streams(program, routine);
  allocate(program);
  return program;
}

}  // namespace lockstep
