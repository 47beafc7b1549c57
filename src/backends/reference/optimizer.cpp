#include <cmath>

#include "backends/reference/kernels.hpp"

namespace lockstep::reference {
namespace {

/// `direction(element, g, factors)` is what the rate multiplies.
template <class Optimizer, class Direction>
void update(const Optimizer& op, const Tensors& tensors, Direction direction) {
  const ops::UpdateFactors factors =
      op.factors(tensors.inputs[1].at(0, 0), *tensors.inputs[2].as<ops::StepScalars>());
  if (!factors.applies) return;
  const Tensor& master = tensors.updates.front();
  const Tensor& last = tensors.updates.back();
  for (int64_t i = 0; i < master.columns; ++i) {
    const double g = tensors.inputs[0].at(0, i) * factors.gradient_scale;
    const double kept = i < op.rule.decayed_elements ? factors.kept : 1;
    master.set(0, i, master.at(0, i) * kept - factors.rate * direction(i, g, factors));
    if (last.dtype == DType::bf16) last.set(0, i, master.at(0, i));
  }
}

}  // namespace

void run(const ops::SquaredNorm& /*op*/, const Tensors& tensors) {
  const Tensor& gradient = tensors.inputs[0];
  double sum = 0;
  for (int64_t i = 0; i < gradient.columns; ++i) sum += gradient.at(0, i) * gradient.at(0, i);
  tensors.updates[0].add(0, 0, sum);
}

void run(const ops::Sgd& op, const Tensors& tensors) {
  update(op, tensors, [](int64_t, double g, const ops::UpdateFactors&) { return g; });
}

void run(const ops::AdamW& op, const Tensors& tensors) {
  const Tensor& m = tensors.updates[1];
  const Tensor& v = tensors.updates[2];
  update(op, tensors, [&](int64_t i, double g, const ops::UpdateFactors& factors) {
    m.set(0, i, op.beta1 * m.at(0, i) + (1 - op.beta1) * g);
    v.set(0, i, op.beta2 * v.at(0, i) + (1 - op.beta2) * g * g);
    return m.at(0, i) / (std::sqrt(v.at(0, i)) * factors.second_scale + op.eps);
  });
}

}  // namespace lockstep::reference
