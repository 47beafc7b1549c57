#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/reference/kernels.hpp"
#include "base/error.hpp"

namespace lockstep::reference {

CurvePoint point_on(const ops::Curve& curve, double x) {
  using Kind = ops::Curve::Kind;
  const double c = curve.constant;
  const double root = std::sqrt(2 * std::numbers::inv_pi);
  switch (curve.kind) {
    case Kind::silu: return {x * sigmoid(x), sigmoid(x) * (1 + x * sigmoid(-x))};
    case Kind::gelu_tanh: {
      const double t = std::tanh(root * (x + 0.044715 * x * x * x));
      return {x * (1 + t) / 2, (1 + t + x * (1 - t * t) * root * (1 + 3 * 0.044715 * x * x)) / 2};
    }
    case Kind::gelu_erf: {
      const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
      return {x * below, below + x * root / 2 * std::exp(-x * x / 2)};
    }
    case Kind::scale: return {c * x, c};
    case Kind::clamp: return {std::clamp(x, -c, c), std::abs(x) > c ? 0.0 : 1.0};
    case Kind::soft_cap: return {c * std::tanh(x / c), 1 - std::pow(std::tanh(x / c), 2)};
  }
  LOCKSTEP_UNREACHABLE("unknown curve");
}

void run(const ops::Pointwise& op, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    tensors.outputs[0].set(t, c, point_on(op.curve, tensors.inputs[0].at(t, c)).value);
  });
}

void run(const ops::PointwiseGrad& op, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    tensors.outputs[0].set(t, c,
                           tensors.inputs[0].at(t, c) * point_on(op.curve, tensors.inputs[1].at(t, c)).slope);
  });
}

void run(const ops::GatedActivation& op, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    tensors.outputs[0].set(t, c,
                           point_on(op.curve, tensors.inputs[0].at(t, c)).value * tensors.inputs[1].at(t, c));
  });
}

void run(const ops::GatedActivationGrad& op, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    const double dy = tensors.inputs[0].at(t, c);
    const auto [value, slope] = point_on(op.curve, tensors.inputs[1].at(t, c));
    const double up = tensors.inputs[2].at(t, c);
    tensors.outputs[0].set(t, c, dy * up * slope);
    tensors.outputs[1].set(t, c, dy * value);
    if (op.activates) tensors.outputs[2].set(t, c, value * up);
  });
}

}  // namespace lockstep::reference
