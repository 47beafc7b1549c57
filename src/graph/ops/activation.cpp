#include "graph/ops/activation.hpp"

#include "base/error.hpp"
#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::string Curve::describe() const {
  switch (kind) {
    case Kind::silu: return "silu";
    case Kind::gelu_tanh: return "gelu_tanh";
    case Kind::gelu_erf: return "gelu_erf";
    case Kind::scale: return fmt::format("scale={:.6g}", constant);
    case Kind::clamp: return fmt::format("clamp={}", constant);
    case Kind::soft_cap: return fmt::format("soft_cap={}", constant);
  }
  LOCKSTEP_UNREACHABLE("unknown curve");
}

void Pointwise::differentiate(Backward& backward) const {
  const ValueId x = backward.input(0);
  const ValueId dy = backward.output_gradient(0);
  // A constant slope keeps x from living until the backward pass.
  backward.contribute(x, curve.kind == Curve::Kind::scale
                             ? backward.emit(*this, {dy})[0]
                             : backward.emit(PointwiseGrad{{}, curve}, {dy, x})[0]);
}

Placements Pointwise::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving);
}

std::vector<TensorType> PointwiseGrad::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[0], inputs[1]);
  return {inputs[0]};
}

Placements PointwiseGrad::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split_or_partial(types, arriving, 0);
}

std::vector<TensorType> GatedActivation::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[1], inputs[0]);
  return {inputs[0]};
}

void GatedActivation::differentiate(Backward& backward) const {
  const std::vector<ValueId> gradients = backward.emit(
      GatedActivationGrad{{}, curve}, {backward.output_gradient(0), backward.input(0), backward.input(1)});
  backward.contribute(backward.input(0), gradients[0]);
  backward.contribute(backward.input(1), gradients[1]);
}

Placements GatedActivation::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving);
}

std::vector<TensorType> GatedActivationGrad::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[0], inputs[1]);
  if (activates) return {inputs[1], inputs[2], inputs[0]};
  return {inputs[1], inputs[2]};
}

Placements GatedActivationGrad::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving);
}

}  // namespace lockstep::ops
