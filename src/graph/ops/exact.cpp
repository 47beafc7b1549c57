#include "graph/ops/exact.hpp"

#include <fmt/core.h>

namespace lockstep::ops {
namespace {

constexpr int64_t limb_mask = 0xffffffff;

}  // namespace

std::string AccumulateExactly::attributes() const { return fmt::format("bound={}", bound); }

void SquareLimbs::add(uint64_t high, uint64_t low, size_t shift) {
  for (const uint64_t word : {low, high}) {
    limbs[shift++] += static_cast<int64_t>(word & limb_mask);
    limbs[shift++] += static_cast<int64_t>(word >> 32);
  }
}

SquareLimbs SquareLimbs::carried() const {
  SquareLimbs result = *this;
  for (size_t i = 0; i + 1 < limbs.size(); ++i) {
    result.limbs[i + 1] += result.limbs[i] >> 32;
    result.limbs[i] &= limb_mask;
  }
  return result;
}

}  // namespace lockstep::ops
