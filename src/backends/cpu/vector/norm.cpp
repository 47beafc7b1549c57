#include "backends/cpu/vector/norm.hpp"

#include <cmath>

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

/// The elements that are normalised together, and their weight.
template <class Element>
struct NormSpan {
  NormSpan(const ops::NormRule& rule, const Element* values, int64_t count, const Matrix& weights)
      : x(values),
        width(count),
        weight(weights.at<Element>(0)),
        offset(rule.affine == ops::NormRule::Affine::one_plus_weight ? 1 : 0) {
    if (!rule.centres) return;
    Floats sum = splat(0);
    for_each_vector(width, [&](auto at) HWY_ATTR { sum = hn::Add(sum, at.get(x)); });
    mean = average(sum);
  }

  HWY_INLINE float average(Floats terms) const { return sum_of(terms) / static_cast<float>(width); }
  /// Zero past the end.
  template <class Place>
  HWY_INLINE Floats centred(Place at) const {
    return at.within(hn::Sub(at.get(x), splat(mean)));
  }
  template <class Place>
  HWY_INLINE Floats factor(Place at) const {
    return weight ? hn::Add(at.get(weight), splat(offset)) : splat(1);
  }

  const Element* x;
  int64_t width;
  const Element* weight;
  float offset;
  float mean = 0;
};

void rms_norm(const ops::RmsNorm& op, const NormRows& rows) {
  const int64_t width = rows.x.columns / rows.inverse_rms.columns;
  for_each_row(rows.x, [&]<class Element>(int64_t row) HWY_ATTR {
    const auto* bias = rows.bias.at<Element>(0);
    for (int64_t index = 0; index < rows.inverse_rms.columns; ++index) {
      const NormSpan<Element> span(op.rule, rows.x.at<Element>(row, index * width), width, rows.weight);
      float mean_square = 0;
      if (rows.sums.data) {
        mean_square = *rows.sums.at<float>(row) / static_cast<float>(op.whole_width);
      } else {
        Floats squares = splat(0);
        for_each_vector(width, [&](auto at) HWY_ATTR {
          const Floats value = span.centred(at);
          squares = hn::MulAdd(value, value, squares);
        });
        mean_square = span.average(squares);
      }
      // A sum that has overflowed would otherwise give zeros, and hide that the run has diverged.
      const float inverse = std::isinf(mean_square) ? std::numeric_limits<float>::quiet_NaN()
                                                    : 1 / std::sqrt(mean_square + op.rule.eps);
      *rows.inverse_rms.at<float>(row, index) = inverse;
      auto* result = rows.y.at<Element>(row, index * width);
      for_each_vector(width, [&](auto at) HWY_ATTR {
        at.set(result, hn::MulAdd(hn::Mul(span.centred(at), splat(inverse)), span.factor(at),
                                  bias ? at.get(bias) : splat(0)));
      });
    }
  });
}

template <class Element>
HWY_INLINE void span_grad(const ops::RmsNormGrad& op, const NormGradRows& rows, int64_t row, int64_t index) {
  const int64_t width = rows.x.columns / rows.inverse_rms.columns;
  const NormSpan<Element> span(op.rule, rows.x.at<Element>(row, index * width), width, rows.weight);
  const auto* dy = rows.dy.at<Element>(row, index * width);
  const auto* residual = rows.residual.data ? rows.residual.at<Element>(row) : nullptr;
  auto* dx = rows.dx.at<Element>(row, index * width);
  float* d_weight = rows.d_parameters;
  float* d_bias = op.rule.parameters() == 2 ? d_weight + width : nullptr;
  const float inverse = *rows.inverse_rms.at<float>(row, index);

  Floats products = splat(0);
  Floats pulls = splat(0);
  for_each_vector(width, [&](auto at) HWY_ATTR {
    const Floats slope = at.get(dy);
    const Floats factor = span.factor(at);
    const Floats term = hn::Mul(slope, hn::Mul(span.centred(at), splat(inverse)));
    products = hn::MulAdd(term, factor, products);
    pulls = hn::MulAdd(slope, factor, pulls);
    if (span.weight) at.set(d_weight, hn::Add(at.get(d_weight), term));
    if (d_bias) at.set(d_bias, hn::Add(at.get(d_bias), slope));
  });
  const float along = rows.sums.data
                          ? *rows.sums.at<float>(row) * inverse / static_cast<float>(op.whole_width)
                          : span.average(products);
  const Floats common = splat(op.rule.centres ? span.average(pulls) : 0);
  for_each_vector(width, [&](auto at) HWY_ATTR {
    const Floats rest = hn::NegMulAdd(span.centred(at), splat(inverse * along),
                                      hn::MulSub(at.get(dy), span.factor(at), common));
    at.set(dx, hn::MulAdd(rest, splat(inverse), residual ? at.get(residual) : splat(0)));
  });
}

void rms_norm_grad(const ops::RmsNormGrad& op, const NormGradRows& rows) {
  for_each_row(rows.x, [&]<class Element>(int64_t row) HWY_ATTR {
    for (int64_t index = 0; index < rows.inverse_rms.columns; ++index)
      span_grad<Element>(op, rows, row, index);
  });
}

void norm_sums(const Matrix& a, const Matrix& b, const Matrix& weight, const Matrix& sums) {
  // Squares of bf16 values round with a bias, which a long run in few lanes would pile up.
  constexpr int64_t run_columns = 1024;
  for_each_row(a, [&]<class Element>(int64_t row) HWY_ATTR {
    Floats total = splat(0);
    for (int64_t first = 0; first < a.columns; first += run_columns) {
      Floats sum = splat(0);
      for_each_vector(std::min(run_columns, a.columns - first), [&](auto at) HWY_ATTR {
        sum = hn::MulAdd(hn::Mul(at.get(a.at<Element>(row, first)), at.get(b.at<Element>(row, first))),
                         weight.data ? at.get(weight.at<Element>(0, first)) : splat(1), sum);
      });
      total = hn::Add(total, sum);
    }
    *sums.at<float>(row) = sum_of(total);
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(rms_norm);
HWY_EXPORT(rms_norm_grad);
HWY_EXPORT(norm_sums);

void rms_norm(const ops::RmsNorm& op, const NormRows& rows) { HWY_DYNAMIC_DISPATCH(rms_norm)(op, rows); }
void rms_norm_grad(const ops::RmsNormGrad& op, const NormGradRows& rows) {
  HWY_DYNAMIC_DISPATCH(rms_norm_grad)(op, rows);
}
void norm_sums(const Matrix& a, const Matrix& b, const Matrix& weight, const Matrix& sums) {
  HWY_DYNAMIC_DISPATCH(norm_sums)(a, b, weight, sums);
}

}  // namespace lockstep::cpu::vector
#endif
