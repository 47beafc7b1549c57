#pragma once

#include <span>
#include <vector>

#include "base/range.hpp"
#include "compile/mesh.hpp"
#include "graph/graph.hpp"

namespace lockstep {

/// What one axis of the mesh divides. Inputs, parameters and state that have one of `dims` start split
/// along it, and the rest replicated. Every other placement follows from the ops' rules.
struct Division {
  SubAxis axis;
  std::vector<Dim> dims;
};

/// Where a value is, over the whole mesh.
struct Distribution {
  Shape logical;
  std::vector<Placement> placements{};  ///< One for each division.
  std::vector<Indices> held{};          ///< One for each dimension of `logical`: this rank's part.

  /// The elements of the held part.
  int64_t held_elements() const;
  /// Element `local` of the held part, and as many after it as are neighbours in the whole tensor too,
  /// as indices into that. Both count in row-major order.
  Range logical_run(int64_t local) const;
};

/// One rank's share of a graph: the same ops on local shapes, with an ops::Reshard wherever a value
/// arrives in one placement and is needed in another.
struct ShardedGraph {
  Graph graph;
  std::vector<Distribution> distributions;  ///< One for each value.
};

/// Gradients and totals keep the placements that their ops give them. Whatever is still partial there is
/// the reduction that lowering owes them.
ShardedGraph shard(const Graph& graph, const Mesh& mesh, std::span<const Division> divisions, int64_t rank);

}  // namespace lockstep
