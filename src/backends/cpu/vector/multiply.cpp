#include "backends/cpu/vector/multiply.hpp"

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/multiply.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

// A block of sums stays in registers: 24 of AVX-512's 32, or 12 of the 16 that others have.
constexpr size_t panel_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t panel_columns = static_cast<int64_t>(panel_vectors) * lanes;

std::string_view target_name() { return hwy::TargetName(HWY_TARGET); }
int64_t panel_width() { return panel_columns; }

/// A strip of `a` times one panel.
template <size_t Rows, size_t Vectors>
HWY_INLINE void multiply_block(const Matrix& a, const float* panel, int64_t panel_row_stride, float* c,
                               int64_t c_stride, bool adds) {
  std::array<std::array<Floats, Vectors>, Rows> sums;
  std::array<const float*, Rows> a_rows;
#pragma GCC unroll 8
  for (size_t i = 0; i < Rows; ++i) {
    a_rows[i] = a.at<float>(static_cast<int64_t>(i));
#pragma GCC unroll 8
    for (size_t j = 0; j < Vectors; ++j) {
      sums[i][j] = hn::Zero(floats);
      __builtin_prefetch(c + static_cast<int64_t>(i) * c_stride + j * lanes);
    }
  }
  const int64_t step = a.column_stride;
  const float* const end = panel + a.columns * panel_row_stride;
#pragma GCC unroll 2
  for (int64_t offset = 0; panel != end; panel += panel_row_stride, offset += step) {
    std::array<Floats, Vectors> b;
#pragma GCC unroll 8
    for (size_t j = 0; j < Vectors; ++j) b[j] = load(floats, panel + j * lanes);
#pragma GCC unroll 8
    for (size_t i = 0; i < Rows; ++i) {
      const Floats factor = splat(a_rows[i][offset]);
#pragma GCC unroll 8
      for (size_t j = 0; j < Vectors; ++j) sums[i][j] = hn::MulAdd(factor, b[j], sums[i][j]);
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

template <size_t Rows, size_t Vectors>
HWY_NOINLINE void multiply_panels(const Matrix a, const Panels b, const Matrix c, int64_t panels, bool adds) {
  for (int64_t panel = 0; panel < panels; ++panel) {
    multiply_block<Rows, Vectors>(a, reinterpret_cast<const float*>(b.data) + panel * b.panel_stride,
                                  b.row_stride, c.at<float>(0) + panel * panel_columns, c.row_stride, adds);
  }
}

/// The strip stays in the first-level cache while the panels stream past it from the second.
template <size_t Rows>
void multiply_strip(const Matrix& a, Panels b, const Matrix& c, bool adds) {
  if constexpr (Rows > 1) {
    if (a.rows < int64_t{Rows}) {
      multiply_strip<Rows - 1>(a, b, c, adds);
      return;
    }
  }
  const int64_t whole_panels = b.columns / panel_columns;
  multiply_panels<Rows, panel_vectors>(a, b, c, whole_panels, adds);

  const Matrix rest = c.column_block({whole_panels * panel_columns, b.columns});
  if (rest.columns == 0) return;
  b.data += whole_panels * b.panel_stride * int64_t{sizeof(float)};
  if (rest.columns == panel_columns / 2) {
    multiply_panels<Rows, panel_vectors / 2>(a, b, rest, 1, adds);
    return;
  }
  std::array<float, Rows * panel_columns> padded;
  const Matrix sums =
      Matrix::dense(reinterpret_cast<std::byte*>(padded.data()), DType::fp32, Rows, panel_columns);
  if (rest.columns < panel_columns / 2) {
    multiply_panels<Rows, panel_vectors / 2>(a, b, sums, 1, false);
  } else {
    multiply_panels<Rows, panel_vectors>(a, b, sums, 1, false);
  }
  for (int64_t row = 0; row < rest.rows; ++row) {
    for (int64_t column = 0; column < rest.columns; ++column) {
      float& result = *rest.at<float>(row, column);
      result = adds ? result + *sums.at<float>(row, column) : *sums.at<float>(row, column);
    }
  }
}

void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds) {
  for (int64_t row = 0; row < a.rows; row += strip_rows) {
    const Range strip{row, std::min(row + strip_rows, a.rows)};
    multiply_strip<strip_rows>(a.row_block(strip), b, c.row_block(strip), adds);
  }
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
void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, c, adds);
}
void multiply_unpacked(const Matrix& a, const Matrix& b, const Matrix& c, bool adds) {
  HWY_DYNAMIC_DISPATCH(multiply_unpacked)(a, b, c, adds);
}

}  // namespace lockstep::cpu::vector
#endif
