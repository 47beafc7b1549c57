#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compile/mesh.hpp"
#include "compile/schedule.hpp"
#include "compile/signature.hpp"
#include "graph/graph.hpp"

namespace lockstep {

/// Lowering fills in each bucket's `decayed_elements`.
using Optimizer = std::variant<ops::Sgd, ops::AdamW>;

/// What becomes one routine.
struct Task {
  std::string name;
  Graph graph;  ///< Forward only. Its batch is one micro-batch of every data-parallel rank.
  Schedule schedule;
  std::optional<Optimizer> optimizer{};  ///< With one, the graph is differentiated and the weights updated.
};

/// All that the compiler is told.
struct Job {
  std::vector<Task> tasks;  ///< They share parameters and state by name. The first uses every parameter.
  WorkspaceRule workspace_bytes = nullptr;
  Mesh mesh{};
};

}  // namespace lockstep
