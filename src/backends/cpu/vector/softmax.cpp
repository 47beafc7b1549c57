#include "backends/cpu/vector/softmax.hpp"

#include <cmath>

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/softmax.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

// Max may pass over a NaN here and below, but the exponential of the same element then carries it on.
double cross_entropy(const Matrix& logits, int64_t target, const Matrix& gradient) {
  auto* row = logits.at<float>(0);
  const float chosen = row[target];
  Floats top = splat(minus_infinity);
  for_each_vector(logits.columns, [&](auto at) HWY_ATTR { top = hn::Max(top, at.get(row, minus_infinity)); });
  top = hn::MaxOfLanes(floats, top);

  // In short runs, because a vocabulary's many small terms would vanish beside a large fp32 sum.
  constexpr int64_t run_elements = 1024;
  double total = 0;
  for (int64_t first = 0; first < logits.columns; first += run_elements) {
    float* run = row + first;
    Floats sum = splat(0);
    for_each_vector(std::min(run_elements, logits.columns - first), [&](auto at) HWY_ATTR {
      const Floats weight = exponential(hn::Sub(at.get(run, minus_infinity), top));
      sum = hn::Add(sum, weight);
      at.set(run, weight);
    });
    total += sum_of(sum);
  }
  if (gradient.data) {
    row[target] = static_cast<float>(row[target] - total);
    const Floats share = splat(static_cast<float>(1 / total));
    with_element(gradient.dtype, [&]<class Element>() HWY_ATTR {
      auto* result = gradient.at<Element>(0);
      for_each_vector(logits.columns, [&](auto at) HWY_ATTR { at.set(result, hn::Mul(at.get(row), share)); });
    });
  }
  return std::log(total) + hn::GetLane(top) - chosen;
}

/// Which of a vector of queries cannot see the key.
HWY_INLINE auto hidden_from(const ScoreTile& tile, int64_t query, int64_t key) {
  const hn::RebindToSigned<FloatTag> integers;
  return hn::RebindMask(floats, hn::Gt(hn::Set(integers, tile.key_positions[key]),
                                       hn::LoadU(integers, tile.query_positions + query)));
}

HWY_INLINE void scale_columns(const Matrix matrix, int64_t first, Floats factors) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    float* values = matrix.at<float>(row) + first;
    store(floats, hn::Mul(load(floats, values), factors), values);
  }
}

void fold_scores(const ScoreTile& given, float* largest, float* total, const Matrix& weighted_values) {
  const ScoreTile tile = given;  // A local copy cannot be aliased by the stores, so it stays in registers.
  const int64_t stride = tile.scores.columns;
  const Floats scale = splat(tile.scale);
  for (int64_t query = 0; query < stride; query += lanes) {
    float* column = tile.scores.at<float>(0) + query;
    Floats top = splat(minus_infinity);
    for (int64_t key = 0; key < tile.unmasked_keys; ++key) {
      top = hn::Max(top, load(floats, column + key * stride));
    }
    for (int64_t key = tile.unmasked_keys; key < tile.scores.rows; ++key) {
      float* scores = column + key * stride;
      const Floats seen =
          hn::IfThenElse(hidden_from(tile, query, key), splat(minus_infinity), load(floats, scores));
      top = hn::Max(top, seen);
      store(floats, seen, scores);
    }
    const Floats before = load(floats, largest + query);
    const Floats now = hn::Max(before, hn::Mul(top, scale));
    const Floats shift = hn::Neg(hn::IfThenZeroElse(hn::Eq(now, splat(minus_infinity)), now));
    Floats sum = splat(0);
    for (int64_t key = 0; key < tile.scores.rows; ++key) {
      float* scores = column + key * stride;
      const Floats weight = exponential(hn::MulAdd(load(floats, scores), scale, shift));
      sum = hn::Add(sum, weight);
      store(floats, weight, scores);
    }
    const Floats kept = exponential(hn::Add(before, shift));
    store(floats, now, largest + query);
    store(floats, hn::MulAdd(load(floats, total + query), kept, sum), total + query);
    scale_columns(weighted_values, query, kept);
  }
}

void normalise_columns(const Matrix& weighted_values, const float* total) {
  for (int64_t query = 0; query < weighted_values.columns; query += lanes) {
    const Floats sum = load(floats, total + query);
    scale_columns(weighted_values, query, hn::IfThenZeroElse(hn::Eq(sum, splat(0)), hn::Div(splat(1), sum)));
  }
}

void score_gradients(const ScoreTile& given, const float* log_sum_exp, const float* expected,
                     float* gradients) {
  const ScoreTile tile = given;
  const int64_t stride = tile.scores.columns;
  const Floats scale = splat(tile.scale);
  for (int64_t key = 0; key < tile.scores.rows; ++key) {
    auto* scores = tile.scores.at<float>(key);
    float* slopes = gradients + key * stride;
    for (int64_t query = 0; query < stride; query += lanes) {
      Floats probability =
          exponential(hn::MulSub(load(floats, scores + query), scale, load(floats, log_sum_exp + query)));
      if (key >= tile.unmasked_keys) {
        probability = hn::IfThenZeroElse(hidden_from(tile, query, key), probability);
      }
      const Floats excess = hn::Sub(load(floats, slopes + query), load(floats, expected + query));
      store(floats, probability, scores + query);
      store(floats, hn::Mul(probability, hn::Mul(excess, scale)), slopes + query);
    }
  }
}

void dot_rows(const Matrix& a, const Matrix& b, float* dots) {
  with_element(a.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t row = 0; row < a.rows; ++row) {
      const auto* first = a.at<Element>(row);
      const auto* second = b.at<Element>(row);
      Floats sum = splat(0);
      for_each_vector(a.columns,
                      [&](auto at) HWY_ATTR { sum = hn::MulAdd(at.get(first), at.get(second), sum); });
      dots[row] = sum_of(sum);
    }
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(cross_entropy);
HWY_EXPORT(fold_scores);
HWY_EXPORT(normalise_columns);
HWY_EXPORT(score_gradients);
HWY_EXPORT(dot_rows);

double cross_entropy(const Matrix& logits, int64_t target, const Matrix& gradient) {
  return HWY_DYNAMIC_DISPATCH(cross_entropy)(logits, target, gradient);
}
void fold_scores(const ScoreTile& tile, float* largest, float* total, const Matrix& weighted_values) {
  HWY_DYNAMIC_DISPATCH(fold_scores)(tile, largest, total, weighted_values);
}
void normalise_columns(const Matrix& weighted_values, const float* total) {
  HWY_DYNAMIC_DISPATCH(normalise_columns)(weighted_values, total);
}
void score_gradients(const ScoreTile& tile, const float* log_sum_exp, const float* expected,
                     float* gradients) {
  HWY_DYNAMIC_DISPATCH(score_gradients)(tile, log_sum_exp, expected, gradients);
}
void dot_rows(const Matrix& a, const Matrix& b, float* dots) { HWY_DYNAMIC_DISPATCH(dot_rows)(a, b, dots); }

}  // namespace lockstep::cpu::vector
#endif
