#include "backends/cpu/vector/curves.hpp"

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/curves.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

using Kind = ops::Curve::Kind;

struct CurvePoints {
  Floats value, slope;
};

/// x * open(x), given `open` and its slope.
HWY_INLINE CurvePoints gate_by(Floats x, Floats open, Floats opening) {
  return {hn::Mul(x, open), hn::MulAdd(x, opening, open)};
}

/// (1 + tanh(u)) / 2 is the sigmoid of 2u.
HWY_INLINE CurvePoints gelu_tanh(Floats x) {
  constexpr float linear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float cubic = 0.044715F * linear;
  const Floats square = hn::Mul(x, x);
  const Floats open = sigmoid(hn::Mul(x, hn::MulAdd(square, splat(cubic), splat(linear))));
  return gate_by(
      x, open, hn::Mul(hn::NegMulAdd(open, open, open), hn::MulAdd(square, splat(3 * cubic), splat(linear))));
}

/// The normal distribution's tail by formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
HWY_INLINE CurvePoints gelu_erf(Floats x) {
  constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const Floats density = hn::Mul(splat(peak), exponential(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
  const Floats t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1)));
  Floats series = splat(1.330274429F);
  for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
    series = hn::MulAdd(series, t, splat(term));
  const Floats tail = hn::Mul(hn::Mul(series, t), density);
  return gate_by(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)), density);
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  // Near 0 the sigmoid's form cancels, and the series serves. So does it for a NaN.
  const Floats square = hn::Mul(x, x);
  Floats series = splat(62.F / 2835);
  for (const float term : {-17.F / 315, 2.F / 15, -1.F / 3, 1.F})
    series = hn::MulAdd(series, square, splat(term));
  return hn::IfThenElse(hn::Gt(square, splat(0.09F)), hn::MulSub(sigmoid(hn::Add(x, x)), splat(2), splat(1)),
                        hn::Mul(series, x));
}

template <Kind Chosen>
HWY_INLINE CurvePoints points_on(Floats x, float constant) {
  if constexpr (Chosen == Kind::silu) {
    const Floats open = sigmoid(x);
    return gate_by(x, open, hn::NegMulAdd(open, open, open));
  } else if constexpr (Chosen == Kind::gelu_tanh) {
    return gelu_tanh(x);
  } else if constexpr (Chosen == Kind::gelu_erf) {
    return gelu_erf(x);
  } else if constexpr (Chosen == Kind::scale) {
    return {hn::Mul(x, splat(constant)), splat(constant)};
  } else if constexpr (Chosen == Kind::clamp) {
    const auto beyond = hn::Gt(hn::Abs(x), splat(constant));
    return {hn::IfThenElse(beyond, hn::CopySignToAbs(splat(constant), x), x),
            hn::IfThenZeroElse(beyond, splat(1))};
  } else {
    const Floats share = hyperbolic_tangent(hn::Mul(x, splat(1 / constant)));
    return {hn::Mul(share, splat(constant)), hn::NegMulAdd(share, share, splat(1))};
  }
}

/// Calls `visit.operator()<kind>()`.
template <class Visit>
HWY_INLINE void with_kind(Kind kind, Visit visit) {
  switch (kind) {
    case Kind::silu: return visit.template operator()<Kind::silu>();
    case Kind::gelu_tanh: return visit.template operator()<Kind::gelu_tanh>();
    case Kind::gelu_erf: return visit.template operator()<Kind::gelu_erf>();
    case Kind::scale: return visit.template operator()<Kind::scale>();
    case Kind::clamp: return visit.template operator()<Kind::clamp>();
    case Kind::soft_cap: return visit.template operator()<Kind::soft_cap>();
  }
}

void apply_curve(const ops::Curve& curve, const Matrix& x, const Matrix& up, const Matrix& y) {
  const float constant = curve.constant;
  with_kind(curve.kind, [&]<Kind Chosen>() HWY_ATTR {
    for_each_row(x, [&]<class Element>(int64_t row) HWY_ATTR {
      const auto* values = x.at<Element>(row);
      const auto* ups = up.data ? up.at<Element>(row) : nullptr;
      auto* result = y.at<Element>(row);
      map_vectors(
          x.columns, [&](auto at) HWY_ATTR { return points_on<Chosen>(at.get(values), constant).value; },
          [&](auto at, Floats value) HWY_ATTR { at.set(result, ups ? hn::Mul(value, at.get(ups)) : value); });
    });
  });
}

void curve_grad(const ops::Curve& curve, const CurveGradRows& rows) {
  const float constant = curve.constant;
  with_kind(curve.kind, [&]<Kind Chosen>() HWY_ATTR {
    for_each_row(rows.x, [&]<class Element>(int64_t row) HWY_ATTR {
      const auto* dys = rows.dy.at<Element>(row);
      const auto* values = rows.x.at<Element>(row);
      const auto* ups = rows.up.data ? rows.up.at<Element>(row) : nullptr;
      auto* dx = rows.dx.at<Element>(row);
      auto* d_ups = ups ? rows.d_up.at<Element>(row) : nullptr;
      auto* ys = rows.y.data ? rows.y.at<Element>(row) : nullptr;
      const auto compute = [&](auto at) HWY_ATTR { return points_on<Chosen>(at.get(values), constant); };
      map_vectors(rows.x.columns, compute, [&](auto at, CurvePoints points) HWY_ATTR {
        const Floats dy = at.get(dys);
        if (!ups) {
          at.set(dx, hn::Mul(points.slope, dy));
          return;
        }
        const Floats up = at.get(ups);
        at.set(dx, hn::Mul(points.slope, hn::Mul(dy, up)));
        at.set(d_ups, hn::Mul(dy, points.value));
        if (ys) at.set(ys, hn::Mul(points.value, up));
      });
    });
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(apply_curve);
HWY_EXPORT(curve_grad);

void apply_curve(const ops::Curve& curve, const Matrix& x, const Matrix& up, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(apply_curve)(curve, x, up, y);
}
void curve_grad(const ops::Curve& curve, const CurveGradRows& rows) {
  HWY_DYNAMIC_DISPATCH(curve_grad)(curve, rows);
}

}  // namespace lockstep::cpu::vector
#endif
