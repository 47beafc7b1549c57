#include "graph/ops/grouped_linear.hpp"

namespace lockstep::ops {
namespace {

/// As if every row were in use.
Cost grouped_cost(const Types& types, const TensorType& weight) {
  return one_pass(types, 2 * static_cast<double>(types.inputs[0].rows()) *
                             static_cast<double>(weight.shape.without(Dim::expert).elements()));
}

/// The activation on the other side of the weight from `inputs[2]`.
TensorType across_weight(std::span<const TensorType> inputs) {
  const Shape features = inputs[1].shape.without(Dim::expert).without(Dim::part).without(inputs[2].shape);
  return {inputs[2].dtype, inputs[2].shape.tokens().followed_by(features)};
}

}  // namespace

std::vector<TensorType> GroupedLinear::infer(std::span<const TensorType> inputs) const {
  std::vector<TensorType> outputs(parts, across_weight(inputs));
  return outputs;
}

Cost GroupedLinear::cost(const Types& types) const { return grouped_cost(types, types.inputs[1]); }

std::vector<TensorType> GroupedInputGrad::infer(std::span<const TensorType> inputs) const {
  return {across_weight(inputs)};
}

Cost GroupedInputGrad::cost(const Types& types) const { return grouped_cost(types, types.inputs[1]); }

Cost GroupedWeightGrad::cost(const Types& types) const { return grouped_cost(types, types.updates[0]); }

}  // namespace lockstep::ops
