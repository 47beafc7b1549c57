#include "backends/cpu/vector/probabilities.hpp"

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/probabilities.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

static_assert(most_lanes % lanes == 0);

void masked_softmax(const Matrix& scores, float scale, Range seen, const int32_t* key_places,
                    const Matrix& p) {
  const hn::RebindToSigned<FloatTag> integers;
  const auto hidden = [=](auto at) HWY_ATTR {
    const auto places = hn::LoadU(integers, key_places + at.offset);
    return hn::RebindMask(floats,
                          hn::Or(hn::Lt(places, hn::Set(integers, static_cast<int32_t>(seen.begin))),
                                 hn::Gt(places, hn::Set(integers, static_cast<int32_t>(seen.end - 1)))));
  };
  auto* row = scores.at<float>(0);
  // Max may pass over a NaN, but the exponential of the same element then carries it on.
  Floats top = splat(minus_infinity);
  for_each_vector(scores.columns, [&](auto at) HWY_ATTR {
    top = hn::Max(top, hn::IfThenElse(hidden(at), splat(minus_infinity), hn::Mul(at.get(row), splat(scale))));
  });
  top = hn::MaxOfLanes(floats, top);

  Floats sum = splat(0);
  for_each_vector(scores.columns, [&](auto at) HWY_ATTR {
    const Floats weight =
        hn::IfThenZeroElse(hidden(at), exponential(hn::MulSub(at.get(row), splat(scale), top)));
    sum = hn::Add(sum, weight);
    at.set(row, weight);
  });
  const Floats share = splat(1 / sum_of(sum));
  with_element(p.dtype, [&]<class Element>() HWY_ATTR {
    auto* result = p.at<Element>(0);
    for_each_vector(scores.columns, [&](auto at) HWY_ATTR {
      at.set(result, hn::IfThenZeroElse(hidden(at), hn::Mul(at.get(row), share)));
    });
  });
}

void softmax_grad(const Matrix& p, const Matrix& dp, const float* expected, float scale,
                  const Matrix& d_scores) {
  with_element(p.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t row = 0; row < p.rows; ++row) {
      const auto* probabilities = p.at<Element>(row);
      const auto* slopes = dp.at<Element>(row);
      auto* result = d_scores.at<float>(row);
      const Floats mean = splat(expected[row]);
      for_each_vector(p.columns, [&](auto at) HWY_ATTR {
        at.set(result, hn::Mul(at.get(probabilities), hn::Mul(hn::Sub(at.get(slopes), mean), splat(scale))));
      });
    }
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(masked_softmax);
HWY_EXPORT(softmax_grad);

void masked_softmax(const Matrix& scores, float scale, Range seen, const int32_t* key_places,
                    const Matrix& p) {
  HWY_DYNAMIC_DISPATCH(masked_softmax)(scores, scale, seen, key_places, p);
}
void softmax_grad(const Matrix& p, const Matrix& dp, const float* expected, float scale,
                  const Matrix& d_scores) {
  HWY_DYNAMIC_DISPATCH(softmax_grad)(p, dp, expected, scale, d_scores);
}

}  // namespace lockstep::cpu::vector
#endif
