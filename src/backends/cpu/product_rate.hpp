#pragma once

#include <span>

#include "base/dtype.hpp"

// Two marks to hold a step's speed against, both measured and both in FLOP/s. Without bf16 instructions
// the marks for bf16 are those of fp32.

namespace lockstep::cpu {

/// The best rate of any product whose operands stay in the caches. Takes about 40 ms.
double peak_flops(DType dtype, int threads);

/// `count` linear layers of one shape.
struct Product {
  int64_t tokens = 0;
  int64_t in = 0;
  int64_t out = 0;
  int64_t count = 1;
};

/// The rate of these layers' forward, input-gradient and weight-gradient products alone. Each is timed in
/// whichever way is fastest: oneDNN on plain layouts or on weights packed beforehand, or our own tiles.
double product_rate(std::span<const Product> products, DType dtype, int threads);

}  // namespace lockstep::cpu
