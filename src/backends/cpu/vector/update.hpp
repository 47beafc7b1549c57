#pragma once

#include "base/dtype.hpp"
#include "base/range.hpp"
#include "graph/ops/optimizer.hpp"

namespace lockstep::cpu::vector {

double sum_of_squares(const float* values, Range elements);

/// The whole arrays of one update. Those that it does not have are null.
struct UpdateArrays {
  const float* gradient = nullptr;
  float* master = nullptr;
  float* first_moment = nullptr;
  float* second_moment = nullptr;
  BFloat16* weights = nullptr;
};

/// Every one of the elements decays by `factors.kept`.
void update(const ops::Sgd& op, const ops::UpdateFactors& factors, const UpdateArrays& arrays,
            Range elements);
void update(const ops::AdamW& op, const ops::UpdateFactors& factors, const UpdateArrays& arrays,
            Range elements);

}  // namespace lockstep::cpu::vector
