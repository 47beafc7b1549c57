#include <cmath>
#include <limits>
#include <ranges>

#include "backends/reference/kernels.hpp"

namespace lockstep::reference {

void run(const ops::AccumulateExactly& op, const Tensors& tensors) {
  const Tensor& terms = tensors.inputs[0];
  ops::RefusedTerms& refused = *tensors.updates[1].as<ops::RefusedTerms>();
  for (int64_t i = 0; i < terms.columns; ++i) {
    const double term = terms.at(0, i);
    if (std::abs(term) < op.bound) {
      tensors.updates[0].as<int64_t>()[i] += std::llrint(term / fixed_unit);
    } else {
      ++(std::isfinite(term) ? refused.too_large : refused.not_finite);
    }
  }
}

void run(const ops::SumSquaresExactly& /*op*/, const Tensors& tensors) {
  const Tensor& gradient = tensors.inputs[0];
  ops::SquareLimbs sum;
  for (int64_t i = 0; i < gradient.columns; ++i) {
    const auto magnitude = static_cast<uint64_t>(std::abs(gradient.as<int64_t>()[i]));
    const uint64_t high = magnitude >> 32;
    const uint64_t low = magnitude & 0xffffffffU;
    sum.add(high * high, low * low);
    sum.add(0, 2 * high * low, 1);
    sum = sum.carried();
  }
  for (size_t i = 0; i < sum.limbs.size(); ++i) tensors.updates[0].as<int64_t>()[i] += sum.limbs[i];
}

void run(const ops::RoundSquares& /*op*/, const Tensors& tensors) {
  const ops::SquareLimbs sum = tensors.inputs[0].as<ops::SquareLimbs>()->carried();
  double squares = 0;
  for (const int64_t limb : std::views::reverse(sum.limbs))
    squares = squares * 0x1p32 + static_cast<double>(limb);
  const auto [too_large, not_finite] = *tensors.inputs[1].as<ops::RefusedTerms>();
  tensors.updates[0].set(0, 0,
                         too_large + not_finite > 0 ? std::numeric_limits<double>::quiet_NaN()
                                                    : squares * fixed_unit * fixed_unit);
}

}  // namespace lockstep::reference
