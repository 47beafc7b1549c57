#include "compile/compile.hpp"

#include "compile/allocate.hpp"
#include "compile/lifetimes.hpp"
#include "compile/lower.hpp"
#include "compile/streams.hpp"
#include "compile/update.hpp"
#include "graph/differentiate.hpp"

namespace lockstep {
namespace {

/// An axis with one rank divides nothing, so it leaves no trace in the program.
std::vector<Division> divisions_of(const Mesh& mesh) {
  std::vector<Division> divisions{{mesh.along("dp", {Axis::dp}), {Dim::batch}}};
  std::erase_if(divisions, [](const Division& division) { return division.axis.size == 1; });
  return divisions;
}

}  // namespace

ShardedGraph local_graph(const Job& job, const Task& task, int64_t rank) {
  Graph graph = job.materializes_attention ? materialize_attention(task.graph) : task.graph;
  if (task.optimizer) graph = add_recomputation(differentiate(graph), job.recompute);
  return store_sums_as(job.gradient_dtype, shard(graph, job.mesh, divisions_of(job.mesh), rank),
                       task.schedule.micro_batches * ZeroPlan(job.zero, job.mesh).tokens.size);
}

Program compile(const Job& job, int64_t rank) {
  Program program{job.mesh};
  ProgramBuilder builder(program, job.workspace_bytes);
  for (const Division& division : divisions_of(job.mesh)) builder.axis(division.axis);
  const ZeroPlan zero(job.zero, job.mesh);

  for (const Task& task : job.tasks) {
    const ShardedGraph sharded = local_graph(job, task, rank);
    const bool is_first = &task == &job.tasks.front();
    if (is_first) {
      program.parameters = ParameterTable(sharded, job.mesh, zero, rank);
      program.state = reserve_state(builder, job, zero);
    }
    const GraphBlocks blocks = cut_into_blocks(sharded.graph, builder);
    if (is_first) program.routines.emplace(setup_routine, lower_setup(sharded.graph, blocks, builder));
    program.routines.emplace(task.name, lower(job, task, sharded, blocks, builder, rank));
  }
  gather_resident_weights(builder, program.routines[std::string(gather_routine)], zero);
  for (auto& [name, routine] : program.routines) order_streams(program, routine);
  allocate(program);
  return program;
}

}  // namespace lockstep
