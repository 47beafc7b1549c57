#include <cmath>

#include "backends/reference/kernels.hpp"

namespace lockstep::reference {
namespace {

/// `direction(element, g, factors)` is what the rate multiplies.
template <class Optimizer, class Direction>
void update(const Optimizer& op, const Tensors& tensors, size_t moments, Direction direction) {
  const ops::UpdateFactors factors =
      op.factors(tensors.inputs[1].at(0, 0), *tensors.inputs[2].as<ops::StepScalars>());
  if (!factors.applies) return;
  const Tensor& master = tensors.updates.front();
  const bool mixed = tensors.updates.size() == 2 + moments;
  for (int64_t i = 0; i < master.columns; ++i) {
    const double g = tensors.inputs[0].at(0, i) * factors.gradient_scale;
    const double kept = i < op.rule.decayed_elements ? factors.kept : 1;
    master.set(0, i, master.at(0, i) * kept - factors.rate * direction(i, g, factors));
    if (mixed) tensors.updates.back().set(0, i, master.at(0, i));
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
  update(op, tensors, 0, [](int64_t, double g, const ops::UpdateFactors&) { return g; });
}

void run(const ops::AdamW& op, const Tensors& tensors) {
  const Tensor& m = tensors.updates[1];
  const Tensor& v = tensors.updates[2];
  const RandomStream noise = op.noise(*tensors.inputs[2].as<ops::StepScalars>());
  update(op, tensors, 2, [&](int64_t i, double g, const ops::UpdateFactors& factors) {
    const auto first = static_cast<float>(op.beta1 * m.at(0, i) + (1 - op.beta1) * g);
    const auto second = static_cast<float>(op.beta2 * v.at(0, i) + (1 - op.beta2) * g * g);
    if (m.dtype == DType::bf16) {
      const auto element = static_cast<uint64_t>(op.first_element + i);
      const uint32_t word = noise.block(element / 4)[element % 4];
      m.as<BFloat16>()[i] = BFloat16(first, static_cast<uint16_t>(word));
      v.as<BFloat16>()[i] = BFloat16(second, static_cast<uint16_t>(word >> 16));
    } else {
      m.set(0, i, first);
      v.set(0, i, second);
    }
    return first / (std::sqrt(double{second}) * factors.second_scale + op.eps);
  });
}

}  // namespace lockstep::reference
