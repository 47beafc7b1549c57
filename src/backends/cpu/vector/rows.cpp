#include "backends/cpu/vector/rows.hpp"

#include <cmath>

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/rows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

/// Calls `visit.operator()<Element>(row)` for each row of `matrix`.
template <class Visit>
HWY_INLINE void for_each_row(const Matrix& matrix, Visit visit) {
  with_element(matrix.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t row = 0; row < matrix.rows; ++row) visit.template operator()<Element>(row);
  });
}

void add(const Matrix& a, const Matrix& b, const Matrix& sum) {
  for_each_row(a, [&]<class Element>(int64_t row) HWY_ATTR {
    const auto* first = a.at<Element>(row);
    const auto* second = b.at<Element>(row);
    auto* result = sum.at<Element>(row);
    for_each_vector(a.columns,
                    [&](auto at) HWY_ATTR { at.set(result, hn::Add(at.get(first), at.get(second))); });
  });
}

void rms_norm(const Matrix& x, const Matrix& weight, float eps, const Matrix& y, const Matrix& inverse_rms) {
  for_each_row(x, [&]<class Element>(int64_t row) HWY_ATTR {
    const auto* values = x.at<Element>(row);
    const auto* weights = weight.at<Element>(0);
    auto* result = y.at<Element>(row);
    Floats squares = splat(0);
    for_each_vector(x.columns, [&](auto at) HWY_ATTR {
      const Floats value = at.get(values);
      squares = hn::MulAdd(value, value, squares);
    });
    const float mean_square = sum_of(squares) / static_cast<float>(x.columns);
    // A sum that has overflowed would otherwise give zeros, and hide that the run has diverged.
    const float inverse =
        std::isinf(mean_square) ? std::numeric_limits<float>::quiet_NaN() : 1 / std::sqrt(mean_square + eps);
    *inverse_rms.at<float>(row) = inverse;
    for_each_vector(x.columns, [&](auto at) HWY_ATTR {
      at.set(result, hn::Mul(hn::Mul(at.get(values), splat(inverse)), at.get(weights)));
    });
  });
}

void rms_norm_grad(const NormGradRows& rows) {
  for_each_row(rows.x, [&]<class Element>(int64_t row) HWY_ATTR {
    const auto* dy = rows.dy.at<Element>(row);
    const auto* x = rows.x.at<Element>(row);
    const auto* weight = rows.weight.at<Element>(0);
    const auto* residual = rows.residual.data ? rows.residual.at<Element>(row) : nullptr;
    auto* dx = rows.dx.at<Element>(row);
    float* d_weight = rows.d_weight;
    const Floats inverse = splat(*rows.inverse_rms.at<float>(row));
    Floats products = splat(0);
    for_each_vector(rows.x.columns, [&](auto at) HWY_ATTR {
      const Floats term = hn::Mul(at.get(dy), hn::Mul(at.get(x), inverse));
      products = hn::MulAdd(term, at.get(weight), products);
      at.set(d_weight, hn::Add(at.get(d_weight), term));
    });
    const Floats slope = hn::Mul(inverse, splat(sum_of(products) / static_cast<float>(rows.x.columns)));
    for_each_vector(rows.x.columns, [&](auto at) HWY_ATTR {
      const Floats centred = hn::NegMulAdd(at.get(x), slope, hn::Mul(at.get(dy), at.get(weight)));
      at.set(dx, hn::MulAdd(centred, inverse, residual ? at.get(residual) : splat(0)));
    });
  });
}

void rotary(const Matrix& x, const Matrix& positions, const Matrix& table, bool inverse, const Matrix& y) {
  const int64_t half = table.columns / 2;
  const Floats sign = splat(inverse ? -0.F : 0.F);
  for_each_row(x, [&]<class Element>(int64_t row) HWY_ATTR {
    const auto* cosines = table.at<float>(*positions.at<int32_t>(row));
    const auto* from = x.at<Element>(row);
    auto* to = y.at<Element>(row);
    const int64_t columns = x.columns;
    for_each_vector(half, [&](auto at) HWY_ATTR {
      const Floats cos = at.get(cosines);
      const Floats sin = hn::Xor(at.get(cosines + half), sign);
      for (int64_t head = 0; head < columns; head += 2 * half) {
        const Floats first = at.get(from + head);
        const Floats second = at.get(from + head + half);
        at.set(to + head, hn::NegMulAdd(second, sin, hn::Mul(first, cos)));
        at.set(to + head + half, hn::MulAdd(first, sin, hn::Mul(second, cos)));
      }
    });
  });
}

/// The clamp may swallow a NaN, so callers must also multiply by `x` itself.
HWY_INLINE Floats sigmoid(Floats x) {
  return hn::Div(splat(1), hn::Add(splat(1), exponential(hn::Min(hn::Neg(x), splat(88)))));
}

void gated_activation(const Matrix& gate, const Matrix& up, const Matrix& y) {
  for_each_row(gate, [&]<class Element>(int64_t row) HWY_ATTR {
    const auto* gates = gate.at<Element>(row);
    const auto* ups = up.at<Element>(row);
    auto* result = y.at<Element>(row);
    for_each_vector(gate.columns, [&](auto at) HWY_ATTR {
      const Floats x = at.get(gates);
      at.set(result, hn::Mul(hn::Mul(x, at.get(ups)), sigmoid(x)));
    });
  });
}

void gated_activation_grad(const Matrix& dy, const Matrix& gate, const Matrix& up, const Matrix& d_gate,
                           const Matrix& d_up) {
  for_each_row(gate, [&]<class Element>(int64_t row) HWY_ATTR {
    const auto* dys = dy.at<Element>(row);
    const auto* gates = gate.at<Element>(row);
    const auto* ups = up.at<Element>(row);
    auto* d_gates = d_gate.at<Element>(row);
    auto* d_ups = d_up.at<Element>(row);
    for_each_vector(gate.columns, [&](auto at) HWY_ATTR {
      const Floats x = at.get(gates);
      const Floats open = sigmoid(x);
      const Floats passed = hn::Mul(at.get(dys), open);
      const Floats slope = hn::MulAdd(x, hn::Sub(splat(1), open), splat(1));
      at.set(d_gates, hn::Mul(hn::Mul(passed, at.get(ups)), slope));
      at.set(d_ups, hn::Mul(passed, x));
    });
  });
}

void merge_attended(const Attended& first, const Attended& second, const Attended& both) {
  const int64_t heads = both.log_sum_exp.columns;
  const int64_t width = both.out.columns / heads;
  with_element(both.out.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t row = 0; row < both.out.rows; ++row) {
      for (int64_t head = 0; head < heads; ++head) {
        const float a = *first.log_sum_exp.at<float>(row, head);
        const float b = *second.log_sum_exp.at<float>(row, head);
        // Of the lesser sum to the greater. Where both are blind, the difference would be a NaN.
        const float ratio = a == b ? 1 : std::exp(-std::abs(a - b));
        *both.log_sum_exp.at<float>(row, head) = std::max(a, b) + std::log(1 + ratio);
        const Floats first_share = splat((a < b ? ratio : 1) / (1 + ratio));
        const Floats second_share = splat((a < b ? 1 : ratio) / (1 + ratio));
        const auto* firsts = first.out.at<float>(row, head * width);
        const auto* seconds = second.out.at<float>(row, head * width);
        auto* result = both.out.at<Element>(row, head * width);
        for_each_vector(width, [&](auto at) HWY_ATTR {
          at.set(result, hn::MulAdd(at.get(firsts), first_share, hn::Mul(at.get(seconds), second_share)));
        });
      }
    }
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(add);
HWY_EXPORT(rms_norm);
HWY_EXPORT(rms_norm_grad);
HWY_EXPORT(rotary);
HWY_EXPORT(gated_activation);
HWY_EXPORT(gated_activation_grad);
HWY_EXPORT(merge_attended);

void add(const Matrix& a, const Matrix& b, const Matrix& sum) { HWY_DYNAMIC_DISPATCH(add)(a, b, sum); }
void rms_norm(const Matrix& x, const Matrix& weight, float eps, const Matrix& y, const Matrix& inverse_rms) {
  HWY_DYNAMIC_DISPATCH(rms_norm)(x, weight, eps, y, inverse_rms);
}
void rms_norm_grad(const NormGradRows& rows) { HWY_DYNAMIC_DISPATCH(rms_norm_grad)(rows); }
void rotary(const Matrix& x, const Matrix& positions, const Matrix& table, bool inverse, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(rotary)(x, positions, table, inverse, y);
}
void gated_activation(const Matrix& gate, const Matrix& up, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(gated_activation)(gate, up, y);
}
void gated_activation_grad(const Matrix& dy, const Matrix& gate, const Matrix& up, const Matrix& d_gate,
                           const Matrix& d_up) {
  HWY_DYNAMIC_DISPATCH(gated_activation_grad)(dy, gate, up, d_gate, d_up);
}
void merge_attended(const Attended& first, const Attended& second, const Attended& both) {
  HWY_DYNAMIC_DISPATCH(merge_attended)(first, second, both);
}

}  // namespace lockstep::cpu::vector
#endif
