#include "graph/differentiate.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"

namespace lockstep {

ValueId Backward::output_gradient(size_t index) {
  const std::optional<ValueId> gradient = take_gradient(output(index));
  LOCKSTEP_CHECK(gradient.has_value(), "output {} of {} does not reach the loss", index, node_->op.name());
  return *gradient;
}

std::optional<ValueId> Backward::take_gradient(ValueId value) {
  const auto entry = gradients_.extract(value);
  return entry ? std::optional(entry.mapped()) : std::nullopt;
}

void Backward::contribute(ValueId value, ValueId gradient) {
  if (graph_.values[value].role == Role::parameter) {
    emit(ops::Accumulate{}, {gradient}, {gradient_sum(value)});
    return;
  }
  const std::optional<ValueId> earlier = take_gradient(value);
  gradients_[value] = earlier ? emit(ops::Add{}, {*earlier, gradient})[0] : gradient;
}

ValueId Backward::gradient_sum(ValueId parameter) {
  const auto [entry, is_new] = gradients_.try_emplace(parameter);
  if (is_new) {
    const Value& value = graph_.values[parameter];
    LOCKSTEP_CHECK(value.role == Role::parameter, "{} needs a parameter for its weight", node_->op.name());
    entry->second = graph_.add_value({value.name, {DType::fp32, value.type.shape}, Role::gradient});
  }
  return entry->second;
}

std::vector<ValueId> Backward::emit(const Op& op, std::vector<ValueId> inputs, std::vector<ValueId> updates) {
  std::vector<ValueId> outputs =
      graph_.add_node(op, std::move(inputs), std::move(updates), node_->section, Phase::backward);
  if (outputs.empty()) graph_.nodes.back().phase = Phase::weights;
  return outputs;
}

Graph differentiate(const Graph& forward) {
  Backward backward;
  Graph& graph = backward.graph_;
  graph = {forward.values, {}, forward.sections};
  const auto is_loss = [&](ValueId id) { return graph.values[id].is_loss(); };
  const auto has_gradient = [&](ValueId id) { return backward.gradients_.contains(id); };

  std::vector<Node> kept;
  for (const Node& node : std::views::reverse(forward.nodes)) {
    backward.node_ = &node;
    backward.keeps_forward_node_ = true;
    if (std::ranges::any_of(node.operands.updates, is_loss) ||
        std::ranges::any_of(node.operands.outputs, has_gradient)) {
      node.op.differentiate(backward);
      // A rule that overlooks an output would train on a wrong gradient without a sign of it.
      LOCKSTEP_CHECK(std::ranges::none_of(node.operands.outputs, has_gradient),
                     "the gradient rule of {} ignores one of its outputs", node.op.name());
    }
    if (backward.keeps_forward_node_) kept.push_back(node);
  }
  graph.nodes.insert(graph.nodes.begin(), kept.rbegin(), kept.rend());
  std::ranges::stable_sort(graph.nodes, {}, &Node::phase);
  return std::move(graph);
}

}  // namespace lockstep
