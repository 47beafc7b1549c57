#include "backends/collectives/sum.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace lockstep::collectives {
namespace {

template <class Total>
void store(Total total, Total& place) {
  place = total;
}

/// GCC vectorises a store of the bits, but not one of the struct.
void store(float total, BFloat16& place) { place.bits = BFloat16(total).bits; }

template <class Element, class Total>
void sum_as(std::span<const std::byte* const> addends, std::span<std::byte> out) {
  constexpr size_t block = 1024;
  std::array<Total, block> totals;
  const size_t elements = out.size() / sizeof(Element);
  for (size_t begin = 0; begin < elements; begin += block) {
    const size_t count = std::min(block, elements - begin);
    const auto block_of = [&](size_t i) { return reinterpret_cast<const Element*>(addends[i]) + begin; };
    const auto add = [&](const auto* left, const Element* right, auto* result) {
#pragma omp simd
      for (size_t i = 0; i < count; ++i)
        store(static_cast<Total>(left[i]) + static_cast<Total>(right[i]), result[i]);
    };
    Element* result = reinterpret_cast<Element*>(out.data()) + begin;
    if (addends.size() == 2) {
      add(block_of(0), block_of(1), result);
      continue;
    }
    add(block_of(0), block_of(1), totals.data());
    for (size_t i = 2; i + 1 < addends.size(); ++i) add(totals.data(), block_of(i), totals.data());
    add(totals.data(), block_of(addends.size() - 1), result);
  }
}

}  // namespace

int64_t staging_piece_bytes(int64_t count) {
  constexpr int64_t line = 64;
  LOCKSTEP_CHECK(count <= staging_bytes / line, "no room for addends from {} ranks", count);
  return staging_bytes / line / std::max<int64_t>(count, 1) * line;
}

void sum(DType dtype, std::span<const std::byte* const> addends, std::span<std::byte> out) {
  if (addends.size() == 1) {
    if (addends[0] != out.data()) std::copy_n(addends[0], out.size(), out.data());
  } else if (dtype == DType::fp32) {
    sum_as<float, float>(addends, out);
  } else if (dtype == DType::bf16) {
    sum_as<BFloat16, float>(addends, out);
  } else if (dtype == DType::fp64) {
    sum_as<double, double>(addends, out);
  } else {
    LOCKSTEP_CHECK(dtype == DType::int64 || dtype == DType::fixed64, "cannot sum {}", name_of(dtype));
    // Unsigned, so that a total that fits is right even if a partial one does not.
    sum_as<uint64_t, uint64_t>(addends, out);
  }
}

}  // namespace lockstep::collectives
