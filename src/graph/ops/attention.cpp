#include "graph/ops/attention.hpp"

#include <fmt/format.h>

#include "graph/differentiate.hpp"

namespace lockstep::ops {
namespace {

/// Of the forward pass's two products, over the half of the scores that a causal mask leaves.
double attention_flops(const Types& types) {
  const Shape& q = types.inputs[0].shape;
  const int64_t keys = types.inputs[1].shape.tokens().without(Dim::batch).elements();
  const int64_t widths = q[Dim::head_dim] + types.inputs[2].shape[Dim::head_dim];
  return static_cast<double>(q.without(Dim::head_dim).elements()) * static_cast<double>(keys * widths);
}

/// Where `seq` is split, the op stands for a ring of local ones, to which the keys travel.
Placements place_attention(const Types& types, std::span<const Placement> arriving) {
  return follow_split(types, arriving, {Dim::row, Dim::position, Dim::head_dim});
}

}  // namespace

std::string AttentionRule::describe() const {
  std::string text = fmt::format("scale={:.6g}", scale);
  if (window > 0) text += fmt::format(", window={}", window);
  if (cap > 0) text += fmt::format(", cap={}", cap);
  return drops() ? text + fmt::format(", dropout={}", dropout.rate) : text;
}

std::vector<TensorType> Attention::infer(std::span<const TensorType> inputs) const {
  const TensorType& q = inputs[0];
  const Shape keys = inputs[1].shape.tokens();
  const Shape k = keys.followed_by(q.shape.features().without(Dim::q_per_kv));
  const int64_t value_width = inputs[2].shape[Dim::head_dim];
  expect_type(name, inputs[1], {q.dtype, k});
  expect_type(name, inputs[2], {q.dtype, k.resized(Dim::head_dim, value_width)});
  expect_type(name, inputs[3], {DType::int32, q.shape.tokens()});
  expect_type(name, inputs[4], {DType::int32, keys});
  expect_type(name, inputs[5], inputs[3]);
  if (rule.drops()) expect_type(name, inputs[6], {DType::int64, q.shape.tokens()});
  return {{q.dtype, q.shape.resized(Dim::head_dim, value_width)},
          {DType::fp32, q.shape.without(Dim::head_dim)}};
}

Cost Attention::cost(const Types& types) const { return one_pass(types, attention_flops(types)); }

void Attention::differentiate(Backward& backward) const {
  std::vector<ValueId> inputs = backward.node().operands.inputs;
  inputs.insert(inputs.begin() + 6, {backward.output(0), backward.output(1), backward.output_gradient(0)});
  const std::vector<ValueId> gradients = backward.emit(AttentionGrad{{}, rule, 1, known}, inputs);
  for (size_t i = 0; i < gradients.size(); ++i) backward.contribute(backward.input(i), gradients[i]);
}

Placements Attention::place(const Types& types, std::span<const Placement> arriving) const {
  return place_attention(types, arriving);
}

std::vector<TensorType> AttentionGrad::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[8], inputs[6]);
  return {inputs[0], inputs[1], inputs[2]};
}

Cost AttentionGrad::cost(const Types& types) const {
  return one_pass(types, 2 * seen_share * attention_flops(types));
}

Placements AttentionGrad::place(const Types& types, std::span<const Placement> arriving) const {
  return place_attention(types, arriving);
}

Placements CacheWrite::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving, {Dim::seq, Dim::row});
}

}  // namespace lockstep::ops
