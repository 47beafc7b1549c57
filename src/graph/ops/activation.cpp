#include "graph/ops/activation.hpp"

#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::vector<TensorType> GatedActivation::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[1], inputs[0]);
  return {inputs[0]};
}

void GatedActivation::differentiate(Backward& backward) const {
  const std::vector<ValueId> gradients = backward.emit(
      GatedActivationGrad{}, {backward.output_gradient(0), backward.input(0), backward.input(1)});
  backward.contribute(backward.input(0), gradients[0]);
  backward.contribute(backward.input(1), gradients[1]);
}

Placements GatedActivation::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving);
}

std::vector<TensorType> GatedActivationGrad::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[0], inputs[1]);
  return {inputs[1], inputs[2]};
}

Placements GatedActivationGrad::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving);
}

}  // namespace lockstep::ops
