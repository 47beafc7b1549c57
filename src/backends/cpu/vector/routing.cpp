#include "backends/cpu/vector/routing.hpp"

#include <cmath>

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/routing.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

static_assert(routing_floats(1) % lanes == 0);

/// `values` is whole vectors.
float largest_of(const float* values, int64_t count) {
  Floats largest = splat(minus_infinity);
  for (int64_t i = 0; i < count; i += lanes) largest = hn::Max(largest, load(floats, values + i));
  return hn::GetLane(hn::MaxOfLanes(floats, largest));
}

/// Fills whole vectors, the last with zeros.
template <class Element>
void softmax(const Element* logits, int64_t count, float* probabilities) {
  for_each_vector(count, [&](auto at) HWY_ATTR {
    store(floats, at.get(logits, minus_infinity), probabilities + at.offset);
  });
  const Floats largest = splat(largest_of(probabilities, count));
  Floats sum = splat(0);
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats term = exponential(hn::Sub(load(floats, probabilities + i), largest));
    store(floats, term, probabilities + i);
    sum = hn::Add(sum, term);
  }
  const Floats inverse = splat(1 / sum_of(sum));
  for (int64_t i = 0; i < count; i += lanes)
    store(floats, hn::Mul(load(floats, probabilities + i), inverse), probabilities + i);
}

/// Calls `visit(choice, weight)` for each of one token's choices. The weights are a softmax over the chosen,
/// which cannot be 0 / 0 as their probabilities can.
template <class Element, class Visit>
void for_each_weight(const Element* logits, const Matrix& choices, Visit visit) {
  const auto logit = [&](int64_t c) { return static_cast<float>(logits[*choices.at<int32_t>(c)]); };
  float largest = logit(0);
  for (int64_t c = 1; c < choices.rows; ++c) largest = std::max(largest, logit(c));
  float sum = 0;
  for (int64_t c = 0; c < choices.rows; ++c) sum += std::exp(logit(c) - largest);
  for (int64_t c = 0; c < choices.rows; ++c) visit(c, std::exp(logit(c) - largest) / sum);
}

/// Writes the best of `merits`, which is whole vectors without NaNs, and uses them up.
void choose(float* merits, int64_t count, const Matrix& choices) {
  for (int64_t c = 0; c < choices.rows; ++c) {
    const Floats best = splat(largest_of(merits, count));
    int64_t first = 0;
    while (hn::AllFalse(floats, hn::Eq(load(floats, merits + first), best))) first += lanes;
    first += hn::FindFirstTrue(floats, hn::Eq(load(floats, merits + first), best));
    *choices.at<int32_t>(c) = static_cast<int32_t>(first);
    merits[first] = minus_infinity;
  }
}

void route(const Matrix& logits, const float* bias, const Matrix& weights, const Matrix& choices,
           float* space) {
  const int64_t chosen = choices.rows / logits.rows;
  with_element(logits.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t t = 0; t < logits.rows; ++t) {
      softmax(logits.at<Element>(t), logits.columns, space);
      // Logits that are not numbers must still choose experts that exist, and each of them once.
      for_each_vector(logits.columns, [&](auto at) HWY_ATTR {
        const Floats merit = hn::Add(load(floats, space + at.offset), at.get(bias));
        store(floats, hn::IfThenElseZero(hn::Eq(merit, merit), merit), space + at.offset);
      });
      std::fill(space + logits.columns, space + round_up(logits.columns, lanes), minus_infinity);
      const Matrix own = choices.row_block({t * chosen, (t + 1) * chosen});
      choose(space, logits.columns, own);
      for_each_weight(logits.at<Element>(t), own,
                      [&](int64_t c, float weight) { *weights.at<float>(t * chosen + c) = weight; });
    }
  });
}

/// Turns probabilities into the logits' gradient.
void apply_slopes(const float* slopes, int64_t count, float* probabilities) {
  Floats terms = splat(0);
  for_each_vector(count, [&](auto at) HWY_ATTR {
    terms = hn::MulAdd(load(floats, probabilities + at.offset), at.get(slopes), terms);
  });
  const Floats mean = splat(sum_of(terms));
  for_each_vector(count, [&](auto at) HWY_ATTR {
    float* place = probabilities + at.offset;
    store(floats, hn::Mul(load(floats, place), hn::Sub(at.get(slopes), mean)), place);
  });
}

void route_grad(const RouteGradRows& rows, float* space) {
  const int64_t chosen = rows.choices.rows / rows.logits.rows;
  const int64_t count = rows.logits.columns;
  with_element(rows.logits.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t t = 0; t < rows.logits.rows; ++t) {
      const auto* logits = rows.logits.at<Element>(t);
      if (rows.slopes) {
        softmax(logits, count, space);
        apply_slopes(rows.slopes, count, space);
      } else {
        std::fill_n(space, routing_floats(count), 0.F);
      }
      const Matrix own = rows.choices.row_block({t * chosen, (t + 1) * chosen});
      const auto d_weight = [&](int64_t c) { return *rows.d_weights.at<float>(t * chosen + c); };
      float mean = 0;
      for_each_weight(logits, own, [&](int64_t c, float weight) { mean += weight * d_weight(c); });
      for_each_weight(logits, own, [&](int64_t c, float weight) {
        space[*own.at<int32_t>(c)] += weight * (d_weight(c) - mean);
      });
      auto* d_logits = rows.d_logits.at<Element>(t);
      for_each_vector(count, [&](auto at) HWY_ATTR { at.set(d_logits, load(floats, space + at.offset)); });
    }
  });
}

/// Slots jump about, which the processor's own prefetcher cannot foresee.
int64_t coming_slot(const Matrix& slots, int64_t row) {
  return *slots.at<int32_t>(std::min(row, slots.rows - 1));
}

void collect(const ChosenRows& given, const Matrix& y) {
  const ChosenRows rows = given;  // A copy, which the stores below cannot alias.
  const int64_t chosen = rows.slots.rows / y.rows;
  with_element(y.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t t = 0; t < y.rows; ++t) {
      auto* result = y.at<Element>(t);
      for_each_vector(y.columns, [&](auto at) HWY_ATTR {
        Floats sum = splat(0);
        for (int64_t row = t * chosen; row < (t + 1) * chosen; ++row) {
          __builtin_prefetch(rows.sorted.at<Element>(coming_slot(rows.slots, row + chosen)) + at.offset);
          const float weight = rows.weights.data ? *rows.weights.at<float>(row) : 1;
          sum = hn::MulAdd(at.get(rows.sorted.at<Element>(*rows.slots.at<int32_t>(row))), splat(weight), sum);
        }
        at.set(result, sum);
      });
    }
  });
}

void collect_grad(const ChosenRows& rows, const Matrix& dy, const Matrix& d_sorted, const Matrix& d_weights) {
  const int64_t chosen = rows.slots.rows / dy.rows;
  with_element(dy.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t row = 0; row < rows.slots.rows; ++row) {
      const int64_t slot = *rows.slots.at<int32_t>(row);
      const auto* gradient = dy.at<Element>(row / chosen);
      const auto* values = rows.sorted.at<Element>(slot);
      auto* result = d_sorted.at<Element>(slot);
      const auto* coming = rows.sorted.at<Element>(coming_slot(rows.slots, row + 1));
      const Floats weight = splat(*rows.weights.at<float>(row));
      Floats products = splat(0);
      for_each_vector(dy.columns, [&](auto at) HWY_ATTR {
        __builtin_prefetch(coming + at.offset);
        const Floats term = at.get(gradient);
        products = hn::MulAdd(term, at.get(values), products);
        at.set(result, hn::Mul(term, weight));
      });
      *d_weights.at<float>(row) = sum_of(products);
    }
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(route);
HWY_EXPORT(route_grad);
HWY_EXPORT(collect);
HWY_EXPORT(collect_grad);

void route(const Matrix& logits, const float* bias, const Matrix& weights, const Matrix& choices,
           float* space) {
  HWY_DYNAMIC_DISPATCH(route)(logits, bias, weights, choices, space);
}
void route_grad(const RouteGradRows& rows, float* space) { HWY_DYNAMIC_DISPATCH(route_grad)(rows, space); }
void collect(const ChosenRows& rows, const Matrix& y) { HWY_DYNAMIC_DISPATCH(collect)(rows, y); }
void collect_grad(const ChosenRows& rows, const Matrix& dy, const Matrix& d_sorted, const Matrix& d_weights) {
  HWY_DYNAMIC_DISPATCH(collect_grad)(rows, dy, d_sorted, d_weights);
}

}  // namespace lockstep::cpu::vector
#endif
