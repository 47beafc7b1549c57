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

static_assert(padded_candidates(1) % lanes == 0);

/// `values` is whole vectors.
float largest_of(const float* values, int64_t count) {
  Floats largest = splat(minus_infinity);
  for (int64_t i = 0; i < count; i += lanes) largest = hn::Max(largest, load(floats, values + i));
  return hn::GetLane(hn::MaxOfLanes(floats, largest));
}

/// One token's scores, in `space`. Each array is whole vectors.
struct ExpertScores {
  template <class Element>
  ExpertScores(const ops::RoutingRule& routing, const Element* logits, int64_t candidates, float* space)
      : rule(routing), count(candidates), logarithms(space), scores(space + padded_candidates(count)) {
    for_each_vector(count, [&](auto at) HWY_ATTR {
      store(floats, at.get(logits, minus_infinity), logarithms + at.offset);
    });
    if (!rule.sigmoid) {
      softmax(scores);
      return;
    }
    for (int64_t e = 0; e < count; ++e) {
      const float logit = logarithms[e];
      const float tail = std::exp(-std::abs(logit));
      scores[e] = (logit < 0 ? tail : 1) / (1 + tail);
      logarithms[e] = std::min(logit, 0.F) - std::log1p(tail);
    }
  }

  /// Each expert's share of all scores, and zeros after those.
  void softmax(float* probabilities) const {
    const Floats largest = splat(largest_of(logarithms, count));
    Floats sum = splat(0);
    for (int64_t i = 0; i < count; i += lanes) {
      const Floats term = exponential(hn::Sub(load(floats, logarithms + i), largest));
      store(floats, term, probabilities + i);
      sum = hn::Add(sum, term);
    }
    const Floats inverse = splat(1 / sum_of(sum));
    for (int64_t i = 0; i < count; i += lanes)
      store(floats, hn::Mul(load(floats, probabilities + i), inverse), probabilities + i);
  }

  /// Calls `visit(choice, weight)` for each choice, without the gain. Normalised weights come from the
  /// logarithms, since the scores can be 0 / 0.
  template <class Visit>
  void for_each_weight(const Matrix& choices, Visit visit) const {
    if (!rule.normalises) {
      for (int64_t c = 0; c < choices.rows; ++c) visit(c, scores[*choices.at<int32_t>(c)]);
      return;
    }
    const auto logarithm = [&](int64_t c) { return logarithms[*choices.at<int32_t>(c)]; };
    float largest = logarithm(0);
    for (int64_t c = 1; c < choices.rows; ++c) largest = std::max(largest, logarithm(c));
    float sum = 0;
    for (int64_t c = 0; c < choices.rows; ++c) sum += std::exp(logarithm(c) - largest);
    for (int64_t c = 0; c < choices.rows; ++c) visit(c, std::exp(logarithm(c) - largest) / sum);
  }

  const ops::RoutingRule& rule;
  int64_t count;
  float* logarithms;  ///< Of the scores; under a softmax, but for a constant.
  float* scores;
};

/// Takes the experts of all but the best clusters out of the choice. `merits` has no NaNs.
void close_clusters(const ops::RoutingRule& rule, float* merits, int64_t count) {
  const int64_t size = count / rule.clusters;
  std::array<float, ops::RoutingRule::most_clusters> sums;
  float* const end = sums.data() + rule.clusters;
  for (int64_t cluster = 0; cluster < rule.clusters; ++cluster) {
    float best = minus_infinity;
    float second = minus_infinity;
    for (const float merit : std::span(merits + cluster * size, static_cast<size_t>(size))) {
      second = std::max(second, std::min(best, merit));
      best = std::max(best, merit);
    }
    sums[static_cast<size_t>(cluster)] = best + second;
  }
  for (int64_t open = 0; open < rule.open_clusters; ++open)
    *std::max_element(sums.data(), end) = minus_infinity;
  for (int64_t cluster = 0; cluster < rule.clusters; ++cluster) {
    if (sums[static_cast<size_t>(cluster)] != minus_infinity)
      std::fill_n(merits + cluster * size, size, minus_infinity);
  }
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

void route(const ops::RoutingRule& rule, const Matrix& logits, const float* bias, const Matrix& weights,
           const Matrix& choices, float* space) {
  const int64_t count = logits.columns;
  float* merits = space + 2 * padded_candidates(count);
  for_each_row(logits, [&]<class Element>(int64_t t) HWY_ATTR {
    const ExpertScores token(rule, logits.at<Element>(t), count, space);
    // Logits that are not numbers must still choose experts that exist, and each of them once.
    for_each_vector(count, [&](auto at) HWY_ATTR {
      const Floats merit = hn::Add(at.get(token.scores), at.get(bias));
      store(floats, hn::IfThenElseZero(hn::Eq(merit, merit), merit), merits + at.offset);
    });
    std::fill(merits + count, merits + round_up(count, lanes), minus_infinity);
    if (rule.clusters > 1) close_clusters(rule, merits, count);
    const Matrix own = choices.row_block({t * rule.chosen, (t + 1) * rule.chosen});
    choose(merits, count, own);
    token.for_each_weight(
        own, [&](int64_t c, float weight) { *weights.at<float>(t * rule.chosen + c) = rule.gain * weight; });
  });
}

/// Turns probabilities into the gradient of their logarithms, as a softmax takes those.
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

void route_grad(const ops::RoutingRule& rule, const RouteGradRows& rows, float* space) {
  const int64_t count = rows.logits.columns;
  float* d_logarithms = space + 2 * padded_candidates(count);
  for_each_row(rows.logits, [&]<class Element>(int64_t t) HWY_ATTR {
    const ExpertScores token(rule, rows.logits.at<Element>(t), count, space);
    if (rows.slopes) {
      token.softmax(d_logarithms);
      apply_slopes(rows.slopes, count, d_logarithms);
    } else {
      std::fill_n(d_logarithms, count, 0.F);
    }
    const Matrix own = rows.choices.row_block({t * rule.chosen, (t + 1) * rule.chosen});
    // The gain comes last: fused into the subtraction, it would leave noise where the gradient is zero.
    const auto d_weight = [&](int64_t c) { return *rows.d_weights.at<float>(t * rule.chosen + c); };
    float mean = 0;
    token.for_each_weight(own, [&](int64_t c, float weight) { mean += weight * d_weight(c); });
    token.for_each_weight(own, [&](int64_t c, float weight) {
      d_logarithms[*own.at<int32_t>(c)] += rule.gain * weight * (d_weight(c) - (rule.normalises ? mean : 0));
    });
    // Under a softmax every score pays for the sum of those gradients, which normalising has made zero.
    const Floats owed = splat(rule.normalises ? 0 : rule.gain * mean);
    auto* d_logits = rows.d_logits.at<Element>(t);
    for_each_vector(count, [&](auto at) HWY_ATTR {
      const Floats gradient = at.get(d_logarithms);
      at.set(d_logits, hn::NegMulAdd(at.get(token.scores), rule.sigmoid ? gradient : owed, gradient));
    });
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

void route(const ops::RoutingRule& rule, const Matrix& logits, const float* bias, const Matrix& weights,
           const Matrix& choices, float* space) {
  HWY_DYNAMIC_DISPATCH(route)(rule, logits, bias, weights, choices, space);
}
void route_grad(const ops::RoutingRule& rule, const RouteGradRows& rows, float* space) {
  HWY_DYNAMIC_DISPATCH(route_grad)(rule, rows, space);
}
void collect(const ChosenRows& rows, const Matrix& y) { HWY_DYNAMIC_DISPATCH(collect)(rows, y); }
void collect_grad(const ChosenRows& rows, const Matrix& dy, const Matrix& d_sorted, const Matrix& d_weights) {
  HWY_DYNAMIC_DISPATCH(collect_grad)(rows, dy, d_sorted, d_weights);
}

}  // namespace lockstep::cpu::vector
#endif
