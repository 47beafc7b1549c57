#include "backends/cpu/vector/multiply_bf16.hpp"

#include "base/error.hpp"

#ifdef __x86_64__

#include <immintrin.h>

#include <cstring>

#define LOCKSTEP_BF16_TARGET [[gnu::target("avx512f,avx512bw,avx512vl,avx512bf16")]]

namespace lockstep::cpu::vector {
namespace {

constexpr int64_t lanes = 16;

/// Of the vector that starts at `column`, the lanes that are among `columns`.
__mmask16 lanes_within(int64_t columns, int64_t column) {
  return static_cast<__mmask16>((1U << std::clamp<int64_t>(columns - column, 0, lanes)) - 1);
}

LOCKSTEP_BF16_TARGET inline void store_sums(__m512 sums, const Matrix& c, int64_t row, int64_t column,
                                            bool adds) {
  const __mmask16 mask = lanes_within(c.columns, column);
  if (c.dtype == DType::bf16) {
    _mm256_mask_storeu_epi16(c.at<BFloat16>(row) + column, mask,
                             reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(sums)));
    return;
  }
  float* place = c.at<float>(row) + column;
  _mm512_mask_storeu_ps(place, mask, adds ? _mm512_add_ps(sums, _mm512_maskz_loadu_ps(mask, place)) : sums);
}

/// The sums stay in registers. Meanwhile their place in `c` is fetched from
/// memory a few lines at a time, since a burst would hold up the loads of the panel.
template <int64_t Rows, int64_t Vectors>
LOCKSTEP_BF16_TARGET void multiply_block(const Matrix& a, const float* panel, const Matrix& given,
                                         bool adds) {
  const Matrix c = given;
  __m512 sums[Rows][Vectors];  // NOLINT(*-avoid-c-arrays): a template's argument loses its attributes.
#pragma GCC unroll 24
  for (int64_t k = 0; k < Rows * Vectors; ++k) sums[k / Vectors][k % Vectors] = _mm512_setzero_ps();
  const auto* column = a.at<BFloat16>(0);
  const int64_t stride = a.row_stride;
  const int64_t pairs = a.columns / 2;
  for (int64_t fetched = 0; fetched < Rows; ++fetched) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < Vectors; ++j) __builtin_prefetch(c.address(fetched, j * lanes), 1);
#pragma GCC unroll 2
    for (int64_t left = (pairs + fetched) / Rows; left > 0; --left, column += 2, panel += bf16_panel_width) {
#pragma GCC unroll 6
      for (int64_t i = 0; i < Rows; ++i) {
        int32_t pair = 0;
        std::memcpy(&pair, column + i * stride, sizeof(pair));
        const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_epi32(pair));
#pragma GCC unroll 4
        for (int64_t j = 0; j < Vectors; ++j)
          sums[i][j] = _mm512_dpbf16_ps(sums[i][j], factor,
                                        reinterpret_cast<__m512bh>(_mm512_loadu_ps(panel + j * lanes)));
      }
    }
  }
#pragma GCC unroll 24
  for (int64_t k = 0; k < Rows * Vectors; ++k)
    store_sums(sums[k / Vectors][k % Vectors], c, k / Vectors, k % Vectors * lanes, adds);
}

/// In strips of `Rows` as far as they go, and then in a lower one. A strip of `a` stays in the first-level
/// cache while the panels stream past it.
template <int64_t Rows>
void multiply_strips(const Matrix& a, const Panels& b, const Matrix& c, bool adds) {
  constexpr int64_t vectors = bf16_panel_width / lanes;
  Range rows{0, Rows};
  for (; rows.end <= c.rows; rows = {rows.end, rows.end + Rows}) {
    for (int64_t index = 0; index < ceil_div(c.columns, bf16_panel_width); ++index) {
      const Range columns = piece_of({0, c.columns}, bf16_panel_width, index);
      const auto multiply = columns.size() > bf16_panel_width / 2 ? multiply_block<Rows, vectors>
                                                                  : multiply_block<Rows, vectors / 2>;
      multiply(a.row_block(rows), reinterpret_cast<const float*>(b.data) + index * b.panel_stride,
               c.block(rows, columns), adds);
    }
  }
  if constexpr (Rows > 1) {
    if (const Range rest{rows.begin, c.rows}; !rest.empty())
      multiply_strips<Rows - 1>(a.row_block(rest), b, c.row_block(rest), adds);
  }
}

}  // namespace

// Six rows of four vectors of sums, with those of the panel and a pair of `a`, take 29 of the 32 registers.
void multiply_bf16(const Matrix& a, const Panels& b, const Matrix& c, bool adds) {
  multiply_strips<6>(a, b, c, adds);
}

}  // namespace lockstep::cpu::vector

#else

namespace lockstep::cpu::vector {

void multiply_bf16(const Matrix& /*a*/, const Panels& /*b*/, const Matrix& /*c*/, bool /*adds*/) {
  LOCKSTEP_UNREACHABLE("this processor has no AVX-512");
}

}  // namespace lockstep::cpu::vector

#endif
