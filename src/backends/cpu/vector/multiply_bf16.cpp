#include "backends/cpu/vector/multiply_bf16.hpp"

#include "backends/cpu/vector/block_prefetch.hpp"
#include "base/error.hpp"

#ifdef __x86_64__

#include <immintrin.h>

#include <cstring>

#define LOCKSTEP_BF16_TARGET [[gnu::target("avx512f,avx512bw,avx512vl,avx512bf16")]]

namespace lockstep::cpu::vector {
namespace {

constexpr int64_t lanes = 16;
constexpr int64_t line_pairs = 16;

enum class Ending : uint8_t { set, add, round };

/// The lanes of the vector that starts at `column` which are among `columns`.
__mmask16 lanes_within(int64_t columns, int64_t column) {
  return static_cast<__mmask16>((1U << std::clamp<int64_t>(columns - column, 0, lanes)) - 1);
}

template <Ending End>
using Result = std::conditional_t<End == Ending::round, BFloat16, float>;

template <Ending End>
LOCKSTEP_BF16_TARGET inline void store_sums(__m512 sums, __mmask16 mask, Result<End>* place) {
  if constexpr (End == Ending::round) {
    _mm256_mask_storeu_epi16(place, mask, reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(sums)));
  } else {
    if constexpr (End == Ending::add) sums = _mm512_add_ps(sums, _mm512_maskz_loadu_ps(mask, place));
    _mm512_mask_storeu_ps(place, mask, sums);
  }
}

/// The first rows of `a` times one panel, with the sums in registers.
template <int64_t Rows, int64_t Vectors, Ending End, bool Whole>
LOCKSTEP_BF16_TARGET [[gnu::always_inline]] inline void multiply_block(const BFloat16* a, int64_t a_stride,
                                                                       int64_t pairs, const float* panel,
                                                                       Result<End>* c, int64_t c_stride,
                                                                       int64_t columns, Lookahead& ahead) {
  __m512 sums[Rows][Vectors];  // NOLINT(*-avoid-c-arrays): a template's argument loses its attributes.
#pragma GCC unroll 24
  for (int64_t k = 0; k < Rows * Vectors; ++k) sums[k / Vectors][k % Vectors] = _mm512_setzero_ps();
  for (int64_t line = 0; line * line_pairs < pairs; ++line) {
    prefetch_beside_line<Rows, Vectors * lanes>(line, a, a_stride, c, c_stride, ahead);
#pragma GCC unroll 2
    for (const BFloat16* end = a + 2 * std::min(line_pairs, pairs - line * line_pairs); a != end;
         a += 2, panel += bf16_panel_width) {
#pragma GCC unroll 6
      for (int64_t i = 0; i < Rows; ++i) {
        int32_t pair = 0;
        std::memcpy(&pair, a + i * a_stride, sizeof(pair));
        const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_epi32(pair));
#pragma GCC unroll 4
        for (int64_t j = 0; j < Vectors; ++j)
          sums[i][j] = _mm512_dpbf16_ps(sums[i][j], factor,
                                        reinterpret_cast<__m512bh>(_mm512_loadu_ps(panel + j * lanes)));
      }
    }
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < Rows; ++i, c += c_stride) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < Vectors; ++j)
      store_sums<End>(sums[i][j], Whole ? 0xffff : lanes_within(columns, j * lanes), c + j * lanes);
  }
}

/// In strips of `Rows` as far as they go, and then in a lower one. A strip of `a` stays in the first-level
/// cache while the panels stream past it.
template <int64_t Rows, Ending End>
LOCKSTEP_BF16_TARGET void multiply_strips(const Matrix a, const Panels b, const Matrix c, Lookahead& ahead) {
  constexpr int64_t vectors = bf16_panel_width / lanes;
  const int64_t pairs = a.columns / 2;
  int64_t row = 0;
  for (; row + Rows <= c.rows; row += Rows) {
    const auto* strip = a.at<BFloat16>(row);
    const auto* panel = reinterpret_cast<const float*>(b.data);
    auto* sums = c.at<Result<End>>(row);
    for (int64_t left = c.columns; left > 0;
         left -= bf16_panel_width, panel += b.panel_stride, sums += bf16_panel_width) {
      if (left >= bf16_panel_width) {
        multiply_block<Rows, vectors, End, true>(strip, a.row_stride, pairs, panel, sums, c.row_stride, left,
                                                 ahead);
      } else if (left > bf16_panel_width / 2) {
        multiply_block<Rows, vectors, End, false>(strip, a.row_stride, pairs, panel, sums, c.row_stride, left,
                                                  ahead);
      } else {
        multiply_block<Rows, vectors / 2, End, false>(strip, a.row_stride, pairs, panel, sums, c.row_stride,
                                                      left, ahead);
      }
    }
  }
  if constexpr (Rows > 1) {
    if (const Range rest{row, c.rows}; !rest.empty())
      multiply_strips<Rows - 1, End>(a.row_block(rest), b, c.row_block(rest), ahead);
  }
}

}  // namespace

// Six rows of four vectors of sums, with those of the panel and a pair of `a`, take 29 of the 32 registers.
void multiply_bf16(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Lookahead& ahead) {
  if (c.dtype == DType::bf16) {
    multiply_strips<6, Ending::round>(a, b, c, ahead);
  } else if (adds) {
    multiply_strips<6, Ending::add>(a, b, c, ahead);
  } else {
    multiply_strips<6, Ending::set>(a, b, c, ahead);
  }
}

}  // namespace lockstep::cpu::vector

#else

namespace lockstep::cpu::vector {

void multiply_bf16(const Matrix& /*a*/, const Panels& /*b*/, const Matrix& /*c*/, bool /*adds*/,
                   Lookahead& /*ahead*/) {
  LOCKSTEP_UNREACHABLE("this processor has no AVX-512");
}

}  // namespace lockstep::cpu::vector

#endif
