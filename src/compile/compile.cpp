#include "compile/compile.hpp"

#include "compile/allocate.hpp"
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
  return shard(task.optimizer ? differentiate(task.graph) : task.graph, job.mesh, divisions_of(job.mesh),
               rank);
}

Program compile(const Job& job, int64_t rank) {
  Program program{job.mesh};
  for (const Division& division : divisions_of(job.mesh)) program.axes.push_back(division.axis);
  ProgramBuilder builder(program, job.workspace_bytes);

  for (const Task& task : job.tasks) {
    const ShardedGraph sharded = local_graph(job, task, rank);
    const bool is_first = &task == &job.tasks.front();
    if (is_first) {
      const SubAxis replicas = job.mesh.along("replicas", {Axis::cp, Axis::dp});
      program.parameters = ParameterTable(sharded, replicas.size, job.mesh.coordinate(rank, replicas));
      program.state = reserve_state(builder, task.optimizer);
    }
    const GraphBlocks blocks = cut_into_blocks(sharded.graph, builder);
    if (is_first) program.routines.emplace(setup_routine, lower_setup(sharded.graph, blocks, builder));
    program.routines.emplace(task.name, lower(task, sharded, blocks, builder, rank));
  }
  for (auto& [name, routine] : program.routines) order_streams(program, routine);
  allocate(program);
  return program;
}

}  // namespace lockstep
