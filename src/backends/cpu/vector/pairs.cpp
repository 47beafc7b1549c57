#include "backends/cpu/vector/pairs.hpp"

#include <array>
#include <cstring>

#include "base/error.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#define LOCKSTEP_PAIRS __attribute__((target("avx512f,avx512bw,avx512vl,avx512bf16")))

namespace lockstep::cpu::vector {
namespace {

constexpr int64_t lanes = 16;

/// A vector type loses its alignment as a template's argument.
struct Register {
  __m512 value;
};
template <size_t Rows, size_t Vectors>
using Sums = std::array<std::array<Register, Vectors>, Rows>;

/// Adds `Depth` columns of `a`, 2 or a last 1, times a row of a panel.
template <size_t Depth, size_t Rows, size_t Vectors>
[[gnu::always_inline]] LOCKSTEP_PAIRS inline void add_pairs(Sums<Rows, Vectors>& sums, const BFloat16* a,
                                                            int64_t a_stride, const float* panel) {
  std::array<Register, Vectors> b;
#pragma GCC unroll 8
  for (size_t j = 0; j < Vectors; ++j) b[j].value = _mm512_loadu_ps(panel + j * lanes);
#pragma GCC unroll 8
  for (size_t i = 0; i < Rows; ++i) {
    int32_t pair = 0;
    std::memcpy(&pair, a + static_cast<int64_t>(i) * a_stride, Depth * sizeof(BFloat16));
    const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_epi32(pair));
#pragma GCC unroll 8
    for (size_t j = 0; j < Vectors; ++j) {
      sums[i][j].value = _mm512_dpbf16_ps(sums[i][j].value, factor, reinterpret_cast<__m512bh>(b[j].value));
    }
  }
}

/// One panel, in blocks of `Rows` as far as they go, and then in lower ones. A block's sums stay in
/// registers.
template <size_t Rows, size_t Vectors>
LOCKSTEP_PAIRS void multiply_panel(const Matrix a, const float* panel, const Matrix c, bool adds) {
  const uint64_t columns = ~uint64_t{0} >> (pair_panel_width - c.columns);
  int64_t row = 0;
  for (; row + int64_t{Rows} <= c.rows; row += int64_t{Rows}) {
    Sums<Rows, Vectors> sums;
#pragma GCC unroll 32
    for (size_t i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors].value = _mm512_setzero_ps();
    const auto* left = a.at<BFloat16>(row);
    const float* right = panel;
    for (int64_t pairs = a.columns / 2; pairs > 0; --pairs, left += 2, right += pair_panel_width) {
      add_pairs<2>(sums, left, a.row_stride, right);
    }
    if (a.columns % 2 != 0) add_pairs<1>(sums, left, a.row_stride, right);
#pragma GCC unroll 8
    for (size_t i = 0; i < Rows; ++i) {
      auto* result = c.at<float>(row + static_cast<int64_t>(i));
#pragma GCC unroll 8
      for (size_t j = 0; j < Vectors; ++j) {
        const auto mask = static_cast<__mmask16>(columns >> (j * lanes));
        const __m512 sum = sums[i][j].value;
        _mm512_mask_storeu_ps(result + j * lanes, mask,
                              adds ? sum + _mm512_maskz_loadu_ps(mask, result + j * lanes) : sum);
      }
    }
  }
  if constexpr (Rows > 1) {
    if (row < c.rows)
      multiply_panel<Rows - 1, Vectors>(a.row_block({row, c.rows}), panel, c.row_block({row, c.rows}), adds);
  }
}

}  // namespace

// Intel's processors may have matrix instructions besides, which oneDNN uses.
bool has_fast_pairs() { return __builtin_cpu_is("amd") != 0 && __builtin_cpu_supports("avx512bf16") != 0; }

void multiply_pairs(const Matrix& a, const Panels& b, const Matrix& c, bool adds) {
  for (int64_t index = 0; index < ceil_div(c.columns, pair_panel_width); ++index) {
    const float* panel = reinterpret_cast<const float*>(b.data) + index * b.panel_stride;
    const Matrix part = c.column_block(piece_of({0, c.columns}, pair_panel_width, index));
    (part.columns > 2 * lanes ? multiply_panel<6, 4> : multiply_panel<6, 2>)(a, panel, part, adds);
  }
}

}  // namespace lockstep::cpu::vector

#else

namespace lockstep::cpu::vector {

bool has_fast_pairs() { return false; }

void multiply_pairs(const Matrix& /*a*/, const Panels& /*b*/, const Matrix& /*c*/, bool /*adds*/) {
  LOCKSTEP_UNREACHABLE("this processor has no AVX-512");
}

}  // namespace lockstep::cpu::vector

#endif
