#include "backends/cpu/vector/fixed.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/fixed.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<double> doubles;
constexpr hn::ScalableTag<int64_t> longs;
constexpr hn::ScalableTag<uint64_t> unsigned_longs;
constexpr hn::Rebind<float, decltype(doubles)> half_floats;
constexpr size_t wide_lanes = hn::MaxLanes(doubles);
using Doubles = hn::Vec<decltype(doubles)>;
using Longs = hn::Vec<decltype(longs)>;
using UnsignedLongs = hn::Vec<decltype(unsigned_longs)>;

/// Calls `visit(from, to)` with the places of each vector. The last is a copy, padded with zeros.
template <class From, class To, class Visit>
HWY_INLINE HWY_FLATTEN void for_each_wide_vector(std::span<const From> from, To* to, Visit visit) {
  size_t offset = 0;
  for (; offset + wide_lanes <= from.size(); offset += wide_lanes) visit(from.data() + offset, to + offset);
  if (offset == from.size()) return;
  const size_t rest = from.size() - offset;
  std::array<From, wide_lanes> last_from{};
  std::array<To, wide_lanes> last_to{};
  std::memcpy(last_from.data(), from.data() + offset, rest * sizeof(From));
  std::memcpy(last_to.data(), to + offset, rest * sizeof(To));
  visit(last_from.data(), last_to.data());
  std::memcpy(to + offset, last_to.data(), rest * sizeof(To));
}

/// To the nearest fixed_unit, ties to even, for magnitudes below 2^32.
///
/// AVX2 cannot convert to int64. But adding 1.5 * 2^52 units rounds a double to whole units, and leaves their
/// number in its lowest bits. That holds only 51 bits, so the multiples of 2^32 units are taken off first.
HWY_INLINE Longs to_fixed(Doubles values) {
  const Doubles low_shifter = hn::Set(doubles, 0x1.8p52 * fixed_unit);
  const Doubles high_shifter = hn::Set(doubles, 0x1.8p84 * fixed_unit);
  const Doubles high = hn::Add(values, high_shifter);
  const Doubles low = hn::Add(hn::Sub(values, hn::Sub(high, high_shifter)), low_shifter);
  return hn::Add(hn::ShiftLeft<32>(hn::BitCast(longs, high)),
                 hn::Sub(hn::BitCast(longs, low), hn::BitCast(longs, low_shifter)));
}

ops::RefusedTerms accumulate_exactly(std::span<const float> terms, float bound, int64_t* sums) {
  const Doubles limit = hn::Set(doubles, bound);
  auto all_taken = hn::Eq(limit, limit);
  for_each_wide_vector(terms, sums, [&](const float* from, int64_t* to) HWY_ATTR {
    const Doubles values = hn::PromoteTo(doubles, hn::LoadU(half_floats, from));
    const auto taken = hn::Lt(hn::Abs(values), limit);
    all_taken = hn::And(all_taken, taken);
    hn::StoreU(hn::Add(hn::LoadU(longs, to), to_fixed(hn::IfThenElseZero(taken, values))), longs, to);
  });
  ops::RefusedTerms refused;
  if (hn::AllTrue(doubles, all_taken)) return refused;
  for (const float term : terms) {
    if (!std::isfinite(term)) {
      ++refused.not_finite;
    } else if (std::abs(term) >= bound) {
      ++refused.too_large;
    }
  }
  return refused;
}

void accumulate_fixed(std::span<const int64_t> terms, int64_t* sums) {
  for_each_wide_vector(terms, sums, [](const int64_t* from, int64_t* to) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(longs, to), hn::LoadU(longs, from)), longs, to);
  });
}

/// Not SumOfLanes: under AVX-512, GCC adds its last two lanes as signed numbers, which must not wrap.
HWY_INLINE uint64_t wrapping_sum(UnsignedLongs values) {
  std::array<uint64_t, hn::MaxLanes(unsigned_longs)> each{};
  hn::StoreU(values, unsigned_longs, each.data());
  uint64_t sum = 0;
  for (const uint64_t value : each) sum += value;
  return sum;
}

/// A sum of products of 32-bit numbers, which needs no carry from one term to the next.
struct ProductSum {
  /// Multiplies the lower halves of the lanes.
  HWY_INLINE void add(UnsignedLongs a, UnsignedLongs b) {
    const hn::ScalableTag<uint32_t> halves;
    const UnsignedLongs product = hn::MulEven(hn::BitCast(halves, a), hn::BitCast(halves, b));
    wrapped = hn::Add(wrapped, product);
    upper_halves = hn::Add(upper_halves, hn::ShiftRight<32>(product));
  }
  HWY_INLINE void add_to(ops::SquareLimbs& sum, size_t limb) const {
    const uint64_t upper = wrapping_sum(upper_halves);
    const uint64_t lower = wrapping_sum(wrapped) - (upper << 32);
    sum.limbs[limb] += static_cast<int64_t>(lower);
    sum.limbs[limb + 1] += static_cast<int64_t>(upper);
  }

  UnsignedLongs wrapped;
  UnsignedLongs upper_halves;
};

// (2^32 high + low)^2 = low^2 + 2^32 (2 high low) + 2^64 high^2, where 2 high still fits in 32 bits.
ops::SquareLimbs sum_squares_exactly(std::span<const int64_t> values) {
  const ProductSum zero{hn::Zero(unsigned_longs), hn::Zero(unsigned_longs)};
  std::array<ProductSum, 3> by_limb{zero, zero, zero};
  const auto add_squares = [&](const int64_t* from) HWY_ATTR {
    const UnsignedLongs low = hn::BitCast(unsigned_longs, hn::Abs(hn::LoadU(longs, from)));
    const UnsignedLongs high = hn::ShiftRight<32>(low);
    by_limb[0].add(low, low);
    by_limb[1].add(hn::Add(high, high), low);
    by_limb[2].add(high, high);
  };
  for (; values.size() >= wide_lanes; values = values.subspan(wide_lanes)) add_squares(values.data());
  std::array<int64_t, wide_lanes> last{};
  std::ranges::copy(values, last.begin());
  add_squares(last.data());

  ops::SquareLimbs sum;
#pragma GCC unroll 3
  for (size_t limb = 0; limb < 3; ++limb) by_limb[limb].add_to(sum, limb);
  return sum.carried();
}

void fixed_to_float(std::span<const int64_t> values, float* to) {
  for_each_wide_vector(values, to, [](const int64_t* from, float* result) HWY_ATTR {
    const Doubles units = hn::ConvertTo(doubles, hn::LoadU(longs, from));
    hn::StoreU(hn::DemoteTo(half_floats, hn::Mul(units, hn::Set(doubles, fixed_unit))), half_floats, result);
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(accumulate_exactly);
HWY_EXPORT(accumulate_fixed);
HWY_EXPORT(sum_squares_exactly);
HWY_EXPORT(fixed_to_float);

ops::RefusedTerms accumulate_exactly(std::span<const float> terms, float bound, int64_t* sums) {
  return HWY_DYNAMIC_DISPATCH(accumulate_exactly)(terms, bound, sums);
}
void accumulate_fixed(std::span<const int64_t> terms, int64_t* sums) {
  HWY_DYNAMIC_DISPATCH(accumulate_fixed)(terms, sums);
}
ops::SquareLimbs sum_squares_exactly(std::span<const int64_t> values) {
  return HWY_DYNAMIC_DISPATCH(sum_squares_exactly)(values);
}
void fixed_to_float(std::span<const int64_t> values, float* to) {
  HWY_DYNAMIC_DISPATCH(fixed_to_float)(values, to);
}

}  // namespace lockstep::cpu::vector
#endif
