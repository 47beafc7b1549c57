#include "backends/cpu/vector/multiply.hpp"

#include "backends/cpu/vector/block_prefetch.hpp"
#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/multiply.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

// A block of sums stays in registers, beside one element of `a` for each row and one vector of `b`: 31 of
// AVX-512's 32 registers, or all of AVX2's 16. There, 3 x 4 needs fewer loads than the usual 6 x 2, which
// counts when two hardware threads share a core.
constexpr size_t block_rows = HWY_TARGET == HWY_AVX3 ? 6 : 3;
constexpr size_t panel_vectors = 4;
constexpr int64_t panel_columns = static_cast<int64_t>(panel_vectors) * lanes;
constexpr int64_t line_floats = 16;
static_assert(strip_rows % block_rows == 0);

std::string_view target_name() { return hwy::TargetName(HWY_TARGET); }
int64_t panel_width() { return panel_columns; }

/// With `Unit`, `a` is read along its rows and the panel is packed, so every step is a constant.
template <size_t Rows, size_t Vectors, bool Unit>
HWY_INLINE void multiply_block(const Matrix& a, const float* panel, int64_t panel_row_stride, float* c,
                               int64_t c_stride, bool adds, Lookahead& ahead) {
  std::array<std::array<Floats, Vectors>, Rows> sums;
#pragma GCC unroll 24
  for (size_t k = 0; k < Rows * Vectors; ++k) sums[k / Vectors][k % Vectors] = hn::Zero(floats);
  const float* column = a.at<float>(0);
  for (int64_t line = 0; line * line_floats < a.columns; ++line) {
    prefetch_beside_line<Rows, Vectors * lanes>(line, column, a.row_stride, c, c_stride, ahead);
#pragma GCC unroll 4
    for (int64_t left = std::min(line_floats, a.columns - line * line_floats); left > 0; --left) {
      std::array<Floats, Rows> factors;
#pragma GCC unroll 8
      for (size_t i = 0; i < Rows; ++i) factors[i] = splat(column[static_cast<int64_t>(i) * a.row_stride]);
#pragma GCC unroll 8
      for (size_t j = 0; j < Vectors; ++j) {
        const Floats b = load(floats, panel + j * lanes);
#pragma GCC unroll 8
        for (size_t i = 0; i < Rows; ++i) sums[i][j] = hn::MulAdd(factors[i], b, sums[i][j]);
      }
      column += Unit ? 1 : a.column_stride;
      panel += Unit ? panel_columns : panel_row_stride;
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < Rows; ++i, c += c_stride) {
#pragma GCC unroll 8
    for (size_t j = 0; j < Vectors; ++j) {
      store(floats, adds ? hn::Add(sums[i][j], load(floats, c + j * lanes)) : sums[i][j], c + j * lanes);
    }
  }
}

/// `c` is whole blocks. Rows of `a` stay in the first-level cache while the panels stream past them.
template <size_t Rows, size_t Vectors, bool Unit = false>
HWY_NOINLINE void multiply_blocks(const Matrix a, const Panels b, const Matrix c, bool adds,
                                  Lookahead& ahead) {
  for (int64_t row = 0; row < c.rows; row += int64_t{Rows}) {
    const Matrix strip{a.address(row), DType::fp32, Rows, a.columns, a.row_stride, a.column_stride};
    const auto* panel = reinterpret_cast<const float*>(b.data);
    for (int64_t column = 0; column < c.columns; column += panel_columns) {
      multiply_block<Rows, Vectors, Unit>(strip, panel + column / panel_columns * b.panel_stride,
                                          b.row_stride, c.at<float>(row) + column, c.row_stride, adds, ahead);
    }
  }
}

/// The last columns, where they fill neither a panel nor half of one.
template <size_t Rows>
void multiply_ragged(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Lookahead& ahead) {
  std::array<float, Rows * panel_columns> padded;
  const Matrix sums =
      Matrix::dense(reinterpret_cast<std::byte*>(padded.data()), DType::fp32, Rows, panel_columns);
  const auto multiply_panel = c.columns < panel_columns / 2 ? multiply_blocks<Rows, panel_vectors / 2>
                                                            : multiply_blocks<Rows, panel_vectors>;
  for (int64_t first = 0; first < c.rows; first += sums.rows) {
    multiply_panel(a.row_block({first, first + sums.rows}), b, sums, false, ahead);
    for (int64_t row = 0; row < sums.rows; ++row) {
      for (int64_t column = 0; column < c.columns; ++column) {
        float& result = *c.at<float>(first + row, column);
        result = adds ? result + *sums.at<float>(row, column) : *sums.at<float>(row, column);
      }
    }
  }
}

/// In blocks of `Rows` as far as they go, and then in lower ones.
template <size_t Rows>
void multiply_rows(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Lookahead& ahead) {
  const int64_t rows = c.rows - c.rows % int64_t{Rows};
  const int64_t panels = c.columns / panel_columns;
  if (rows > 0) {
    const bool unit = a.column_stride == 1 && b.row_stride == panel_columns;
    constexpr bool is_usual = Rows == block_rows;
    const auto multiply_whole =
        unit ? multiply_blocks<Rows, panel_vectors, is_usual> : multiply_blocks<Rows, panel_vectors>;
    multiply_whole(a, b, c.block({0, rows}, {0, panels * panel_columns}), adds, ahead);

    const Matrix rest = c.block({0, rows}, {panels * panel_columns, c.columns});
    Panels last = b;
    last.data += panels * b.panel_stride * int64_t{sizeof(float)};
    if (rest.columns == panel_columns / 2) {
      multiply_blocks<Rows, panel_vectors / 2>(a, last, rest, adds, ahead);
    } else if (rest.columns > 0) {
      multiply_ragged<Rows>(a, last, rest, adds, ahead);
    }
  }
  if constexpr (Rows > 1) {
    if (rows < c.rows)
      multiply_rows<Rows - 1>(a.row_block({rows, c.rows}), b, c.row_block({rows, c.rows}), adds, ahead);
  }
}

void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Lookahead& ahead) {
  multiply_rows<block_rows>(a, b, c, adds, ahead);
}

template <class Element>
float dot(const float* a, const Element* b, int64_t depth) {
  // Independent sums hide the latency of the additions.
  std::array<Floats, 4> sums{splat(0), splat(0), splat(0), splat(0)};
  for (; depth >= 4 * lanes; depth -= 4 * lanes) {
#pragma GCC unroll 8
    for (size_t i = 0; i < 4; ++i, a += lanes, b += lanes) {
      sums[i] = hn::MulAdd(load(floats, a), load(floats, b), sums[i]);
    }
  }
  Floats sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for_each_vector(depth, [&](auto at) HWY_ATTR { sum = hn::MulAdd(at.get(a), at.get(b), sum); });
  return sum_of(sum);
}

void multiply_unpacked(const Matrix& a, const Matrix& b, const Matrix& c, bool adds) {
  with_element(b.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t column = 0; column < c.columns; ++column) {
      for (int64_t row = 0; row < c.rows; ++row) {
        float& result = *c.at<float>(row, column);
        result = (adds ? result : 0) + dot(a.at<float>(row), b.at<Element>(0, column), a.columns);
      }
    }
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(target_name);
HWY_EXPORT(panel_width);
HWY_EXPORT(multiply);
HWY_EXPORT(multiply_unpacked);

std::string_view target_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }
int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }
void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, c, adds, ahead);
}
void multiply_unpacked(const Matrix& a, const Matrix& b, const Matrix& c, bool adds) {
  HWY_DYNAMIC_DISPATCH(multiply_unpacked)(a, b, c, adds);
}

}  // namespace lockstep::cpu::vector
#endif
