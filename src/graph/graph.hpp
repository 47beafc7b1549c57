#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/op.hpp"

namespace lockstep {

enum class Role : uint8_t {
  activation,  ///< The output of a node.
  input,       ///< Written by the host for each micro-batch.
  parameter,   ///< Learned.
  gradient,  ///< A parameter's gradient, summed over its uses and the step's micro-batches. It has its name.
  total,     ///< Summed over the step's micro-batches and ranks, for the host to read: the loss, a load.
  state,     ///< Lives as long as the run, and starts as zeros: a table, a cache.
  result,    ///< The output of a node, for the host to read: logits.
};

/// Each element starts as `mean` plus normal noise.
struct Initializer {
  float mean = 0;
  float deviation = 0;
};

/// What the optimizer and a new run need to know about a parameter.
struct Learning {
  Initializer initializer{};
  bool decays = false;
};

struct RowsOf {
  ValueId whole;  ///< Not itself a window.
  int64_t first;
};

struct Value {
  std::string name;  ///< Activations have none. Values of one name and role are the same in every graph.
  TensorType type;
  Role role = Role::activation;
  Learning learning{};
  /// Set for an activation that has no memory of its own, and is some rows of another value.
  std::optional<RowsOf> window{};

  /// The other totals are counts.
  bool is_loss() const { return role == Role::total && type.dtype == DType::fp64; }
};

enum class Phase : uint8_t {
  setup,      ///< Once, before the first step.
  forward,    ///< F
  recompute,  ///< R: parts of F again, for B and W to read.
  backward,   ///< B: the gradients that earlier sections wait for.
  weights,    ///< W: the weights' gradients, which only the optimizer waits for.
};

struct Node {
  Op op;
  Operands<ValueId> operands;
  size_t section = 0;
  Phase phase = Phase::forward;
  /// Neighbouring nodes with the same ops::Rounds here are a loop, which runs while it has `more`.
  std::optional<ValueId> loop{};
};

/// The maths of one micro-batch on one device. Nodes are in an order in which they can run.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  /// The embedding, each layer and the head: the units of pipeline stages, gathers and recomputation.
  std::vector<std::string> sections;

  ValueId add_value(Value value);
  /// Appends a node to `section`, and returns its outputs.
  std::vector<ValueId> add_node(const Op& op, std::vector<ValueId> inputs, std::vector<ValueId> updates,
                                size_t section, Phase phase);
  /// Some rows of a value, as a value.
  ValueId add_window(ValueId of, Range rows);
  /// The value whose memory this one is in.
  ValueId whole_of(ValueId id) const { return values[id].window ? values[id].window->whole : id; }
  Range rows_of(ValueId id) const;
  /// Of the first value that has the dimension.
  std::optional<int64_t> size_of(Dim dim) const;
  Types types_of(const Node& node) const;
};

/// Drops the nodes that no update and no result depends on.
Graph without_dead_nodes(Graph graph);

std::string_view name_of(Phase phase);
std::string to_string(const Graph& graph);

}  // namespace lockstep
