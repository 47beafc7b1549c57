#pragma once

#include <map>
#include <optional>

#include "graph/graph.hpp"

namespace lockstep {

/// Adds the ops that sum the loss's gradient into each parameter's Role::gradient value. The result has
/// every F in order, then every B in reverse, then every W: the order that postpones W the longest, so
/// whatever later passes prove about lifetimes holds under any schedule.
Graph differentiate(const Graph& forward);

/// What an op's gradient rule works with: one forward node, and the backward graph so far.
class Backward {
 public:
  const Node& node() const { return *node_; }
  ValueId input(size_t index) const { return node_->operands.inputs[index]; }
  ValueId output(size_t index) const { return node_->operands.outputs[index]; }
  const TensorType& type_of(ValueId value) const { return graph_.values[value].type; }
  ValueId output_gradient(size_t index);

  /// The gradient that has reached an activation so far. The taker must contribute it again, which lets
  /// an op fold that addition into its own kernel.
  std::optional<ValueId> take_gradient(ValueId value);
  /// Adds a term to the gradient of an activation or a parameter.
  void contribute(ValueId value, ValueId gradient);
  /// For an op that adds to a parameter's gradient itself, as an update.
  ValueId gradient_sum(ValueId parameter);

  /// Appends a node and returns its outputs. One without outputs holds nothing up, so it belongs to W.
  std::vector<ValueId> emit(const Op& op, std::vector<ValueId> inputs, std::vector<ValueId> updates = {});
  /// For a gradient op that does the forward op's work as well.
  void drop_forward_node() { keeps_forward_node_ = false; }

 private:
  friend Graph differentiate(const Graph& forward);

  Graph graph_;
  const Node* node_ = nullptr;
  bool keeps_forward_node_ = true;
  std::map<ValueId, ValueId> gradients_;
};

}  // namespace lockstep
