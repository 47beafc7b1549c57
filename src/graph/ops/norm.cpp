#include "graph/ops/norm.hpp"

#include <fmt/core.h>

#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::string RmsNorm::attributes() const { return fmt::format("eps={}", eps); }

std::vector<TensorType> RmsNorm::infer(std::span<const TensorType> inputs) const {
  const TensorType& x = inputs[0];
  expect_type(name, inputs[1], {x.dtype, x.shape.features()});
  std::vector<TensorType> outputs{x, {DType::fp32, x.shape.tokens()}};
  if (adds) {
    expect_type(name, inputs[2], x);
    outputs.push_back(x);
  }
  return outputs;
}

void RmsNorm::differentiate(Backward& backward) const {
  const ValueId normalised = adds ? backward.output(2) : backward.input(0);
  std::vector<ValueId> inputs{backward.output_gradient(0), normalised, backward.input(1), backward.output(1)};
  const std::optional<ValueId> residual = backward.take_gradient(normalised);
  if (residual) inputs.push_back(*residual);
  const std::vector<ValueId> gradients = backward.emit(RmsNormGrad{{}, residual.has_value()}, inputs);
  backward.contribute(backward.input(0), gradients[0]);
  backward.contribute(backward.input(1), gradients[1]);
  if (adds) backward.contribute(backward.input(2), gradients[0]);
}

Placements RmsNorm::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving, {Dim::hidden});
}

std::vector<TensorType> RmsNormGrad::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[0], inputs[1]);
  return {inputs[0], {DType::fp32, inputs[2].shape}};
}

Placements RmsNormGrad::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving, {Dim::hidden});
}

}  // namespace lockstep::ops
