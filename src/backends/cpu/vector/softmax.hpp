#pragma once

#include "backends/cpu/matrix.hpp"

namespace lockstep::cpu::vector {

/// The loss of one row of fp32 logits, which it overwrites. `gradient` may start at the logits' address,
/// and is left out if its data is null.
double cross_entropy(const Matrix& logits, int64_t target, const Matrix& gradient);

/// Unscaled attention scores, with a column for each query, so that a softmax never sums across lanes.
struct ScoreTile {
  Matrix scores;  ///< Dense fp32 [keys, queries]; the queries fill whole vectors.
  float scale;
  const int32_t* key_positions;
  const int32_t* query_positions;
  int64_t unmasked_keys;  ///< Every query sees this many leading keys.
};

/// One step of the online softmax. Turns the scores into weights relative to each query's `largest` scaled
/// score so far, adds them to its `total`, and rescales its column of `weighted_values` to match.
void fold_scores(const ScoreTile& tile, float* largest, float* total, const Matrix& weighted_values);
/// Divides each column by its total, unless that is zero.
void normalise_columns(const Matrix& weighted_values, const float* total);

/// Turns the scores into probabilities, and `gradients`, laid out alike, from those of the probabilities
/// into those of the scores. `expected` is each query's mean gradient of a probability.
void score_gradients(const ScoreTile& tile, const float* log_sum_exp, const float* expected,
                     float* gradients);
/// The dot product of each row of `a` with the same row of `b`.
void dot_rows(const Matrix& a, const Matrix& b, float* dots);

}  // namespace lockstep::cpu::vector
