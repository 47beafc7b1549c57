#include "backends/cpu/vector/update.hpp"

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/update.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

double sum_of_squares(const float* values, Range elements) {
  // Runs this short lose little in fp32.
  constexpr int64_t run_elements = 256;
  double total = 0;
  for (int64_t first = elements.begin; first < elements.end; first += run_elements) {
    Floats sum = splat(0);
    for_each_vector(std::min(run_elements, elements.end - first), [&](auto at) HWY_ATTR {
      const Floats value = at.get(values + first);
      sum = hn::MulAdd(value, value, sum);
    });
    total += sum_of(sum);
  }
  return total;
}

/// `direction(at, g)` is what the rate multiplies.
template <class Direction>
HWY_INLINE void descend(const ops::UpdateFactors factors, const UpdateArrays& arrays, Range elements,
                        Direction direction) {
  const float* gradient = arrays.gradient + elements.begin;
  float* master = arrays.master + elements.begin;
  BFloat16* weights = arrays.weights ? arrays.weights + elements.begin : nullptr;
  for_each_vector(elements.size(), [&](auto at) HWY_ATTR {
    const Floats step = direction(at, hn::Mul(at.get(gradient), splat(factors.gradient_scale)));
    const Floats moved =
        hn::NegMulAdd(splat(factors.rate), step, hn::Mul(at.get(master), splat(factors.kept)));
    at.set(master, moved);
    if (weights) at.set(weights, moved);
  });
}

void sgd(const ops::UpdateFactors& factors, const UpdateArrays& arrays, Range elements) {
  descend(factors, arrays, elements, [](auto /*at*/, Floats g) HWY_ATTR { return g; });
}

void adamw(const ops::AdamW& op, const ops::UpdateFactors& factors, const UpdateArrays& arrays,
           Range elements) {
  float* first = arrays.first_moment + elements.begin;
  float* second = arrays.second_moment + elements.begin;
  const Floats first_kept = splat(static_cast<float>(op.beta1));
  const Floats first_taken = splat(static_cast<float>(1 - op.beta1));
  const Floats second_kept = splat(static_cast<float>(op.beta2));
  const Floats second_taken = splat(static_cast<float>(1 - op.beta2));
  const Floats second_scale = splat(factors.second_scale);
  const Floats eps = splat(op.eps);
  descend(factors, arrays, elements, [&](auto at, Floats g) HWY_ATTR {
    const Floats m = hn::MulAdd(first_kept, at.get(first), hn::Mul(first_taken, g));
    const Floats v = hn::MulAdd(second_kept, at.get(second), hn::Mul(hn::Mul(second_taken, g), g));
    at.set(first, m);
    at.set(second, v);
    return hn::Div(m, hn::MulAdd(hn::Sqrt(v), second_scale, eps));
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(sum_of_squares);
HWY_EXPORT(sgd);
HWY_EXPORT(adamw);

double sum_of_squares(const float* values, Range elements) {
  return HWY_DYNAMIC_DISPATCH(sum_of_squares)(values, elements);
}
void update(const ops::Sgd& /*op*/, const ops::UpdateFactors& factors, const UpdateArrays& arrays,
            Range elements) {
  HWY_DYNAMIC_DISPATCH(sgd)(factors, arrays, elements);
}
void update(const ops::AdamW& op, const ops::UpdateFactors& factors, const UpdateArrays& arrays,
            Range elements) {
  HWY_DYNAMIC_DISPATCH(adamw)(op, factors, arrays, elements);
}

}  // namespace lockstep::cpu::vector
#endif
