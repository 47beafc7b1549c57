#pragma once

#include "backends/cpu/matrix.hpp"

// The softmax of materialized attention, which has a row for each query and a column for each key.

namespace lockstep::cpu::vector {

/// No target's vector has more lanes.
inline constexpr int64_t most_lanes = 16;

/// Turns one query's fp32 `scores`, which it overwrites, into `p`. `key_positions` goes on to a multiple of
/// most_lanes, with positions that no query sees.
void masked_softmax(const Matrix& scores, float scale, int32_t query_position, const int32_t* key_positions,
                    const Matrix& p);
/// d_scores = scale * p * (dp - expected), in fp32, with one of `expected` for each row.
void softmax_grad(const Matrix& p, const Matrix& dp, const float* expected, float scale,
                  const Matrix& d_scores);

}  // namespace lockstep::cpu::vector
