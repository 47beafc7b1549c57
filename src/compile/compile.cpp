#include "compile/compile.hpp"

#include "base/error.hpp"
#include "compile/expand/expand.hpp"
#include "compile/lower/lifetimes.hpp"
#include "compile/lower/lower.hpp"
#include "compile/lower/update.hpp"
#include "compile/program/allocate.hpp"
#include "compile/program/streams.hpp"
#include "compile/rewrite/backward_activation.hpp"
#include "compile/rewrite/forms.hpp"
#include "compile/rewrite/shard.hpp"
#include "graph/differentiate.hpp"

namespace lockstep {
namespace {

/// Every rank numbers the axes alike, whichever of them its stages use.
void number_axes(ProgramBuilder& builder, const Job& job, const Divisions& divisions) {
  const ZeroPlan dense(job.zero, job.mesh);
  const ZeroPlan experts = dense.for_experts(job.splitting.expert_ranks);
  for (const SubAxis& axis : divisions.axes) builder.axis(axis);
  for (const SubAxis& axis : {dense.shards, dense.replicas, experts.shards, experts.replicas,
                              job.mesh.pipeline(), job.mesh.everyone()}) {
    if (axis.size > 1) builder.axis(axis);
  }
}

ShardedGraph graph_of_rank(const Job& job, const Task& task, const Divisions& divisions, int64_t rank) {
  Graph graph = job.materializes_attention ? materialize_attention(task.graph) : task.graph;
  if (divisions.experts) graph = spread_experts(std::move(graph), divisions.folds_experts);
  if (task.optimizer) {
    graph = differentiate(graph);
    if (job.activates_in_backward) graph = activate_in_backward(std::move(graph));
    graph = add_recomputation(std::move(graph), job.recompute, task.schedule.stages);
  }
  ShardedGraph sharded = shard(graph, divisions, rank);
  Rewriter rewriter(sharded, divisions, rank);
  expand_ring_attention(rewriter);
  expand_experts(rewriter);
  // Each round of experts is a term of its own, and all chunks of the head together are one. The ranks that
  // share experts have at most a round for each of them.
  store_sums_as(rewriter, job.gradient_dtype,
                task.schedule.micro_batches * job.mesh.ranks() / job.mesh.pipeline().size);
  expand_split_head(rewriter, job.head_logits);
  overlap_row_transfers(rewriter);
  return sharded;
}

}  // namespace

ShardedGraph local_graph(const Job& job, const Task& task, int64_t rank) {
  return graph_of_rank(job, task, job.divisions(), rank);
}

Program compile(const Job& job, int64_t rank) { return Compiler(job, rank).program_of(rank); }

Compiler::Compiler(const Job& job, int64_t rank) : job_(job), rank_(rank), divisions_(job.divisions()) {
  for (const Task& task : job.tasks) {
    ShardedGraph sharded = graph_of_rank(job, task, divisions_, rank);
    if (tasks_.empty()) parameters_ = ParameterTable(sharded, divisions_, job.zero, task.schedule);
    tasks_.push_back(
        std::make_shared<const CutTask>(task, std::move(sharded), parameters_, job.workspace_bytes));
  }
}

bool Compiler::serves(int64_t rank) const {
  const Mesh& mesh = job_.mesh;
  const auto agrees = [&](const SubAxis& axis) {
    return mesh.coordinate(rank, axis) == mesh.coordinate(rank_, axis);
  };
  return agrees(mesh.along("tp x cp", {Axis::tp, Axis::cp})) &&
         (!divisions_.experts || agrees(divisions_.axes[*divisions_.experts]));
}

Program Compiler::program_of(int64_t rank) const {
  LOCKSTEP_CHECK(serves(rank), "ranks {} and {} run different graphs", rank_, rank);
  Program program{job_.mesh};
  ProgramBuilder builder(program, job_.workspace_bytes);
  number_axes(builder, job_, divisions_);
  program.parameters = parameters_.seen_by(rank, divisions_);
  program.state = reserve_state(builder, job_);
  for (const auto& cut : tasks_) {
    const Renumbering numbers = builder.add_blocks(cut->blocks.library);
    const Task& task = cut->task;
    const bool is_first = cut == tasks_.front();
    if (is_first) program.routines.emplace(setup_routine, lower_setup(*cut, numbers, builder));
    Routine* const update =
        is_first && task.optimizer ? &program.routines[std::string(update_routine)] : nullptr;
    program.routines.emplace(task.name, lower(job_, *cut, numbers, builder, rank, update));
    if (job_.repeats && task.optimizer)
      program.routines.emplace(repeat_routine(task.name), lower_repeat(job_, *cut, numbers, builder, rank));
  }
  gather_resident_weights(builder, program.routines[std::string(gather_routine)]);
  for (auto& [name, routine] : program.routines) order_streams(program, routine);
  allocate(program);
  return program;
}

}  // namespace lockstep
