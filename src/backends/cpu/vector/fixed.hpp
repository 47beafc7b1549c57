#pragma once

#include <span>

#include "graph/ops/exact.hpp"

// Arithmetic on fixed64 elements. Every instruction set gives the same bits.

namespace lockstep::cpu::vector {

/// As ops::AccumulateExactly says.
ops::RefusedTerms accumulate_exactly(std::span<const float> terms, float bound, int64_t* sums);
void accumulate_fixed(std::span<const int64_t> terms, int64_t* sums);
/// Carried. Of fewer than 2^29 values.
ops::SquareLimbs sum_squares_exactly(std::span<const int64_t> values);
void fixed_to_float(std::span<const int64_t> values, float* to);

}  // namespace lockstep::cpu::vector
