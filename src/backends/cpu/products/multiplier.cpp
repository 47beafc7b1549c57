#include "backends/cpu/products/multiplier.hpp"

#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/multiply.hpp"

namespace lockstep::cpu {
namespace {

/// Fills `pairs` with the rows of `b` as bf16, two to a row of words.
void pack_pairs(const Matrix& b, const Matrix& pairs, Scratch scratch) {
  if (b.column_stride == 1) {
    vector::interleave_rows(b, pairs);
  } else if (b.dtype == DType::bf16 && b.rows % 2 == 0 && b.column_stride % 2 == 0 &&
             reinterpret_cast<uintptr_t>(b.data) % sizeof(float) == 0) {
    // The two halves of each word are neighbours already.
    vector::copy({b.data, DType::fp32, b.rows / 2, b.columns, 1, b.column_stride / 2}, pairs);
  } else {
    const Matrix upright = scratch.take_matrix(b.dtype, b.rows, b.columns);
    vector::copy(b, upright);
    vector::interleave_rows(upright, pairs);
  }
}

}  // namespace

Matrix Multiplier::left(const Matrix& a, Scratch& scratch) const {
  // Reading down columns any further apart than this would crowd a few sets of the cache.
  constexpr int64_t widest_step = 64;
  if (a.dtype == format_.dtype && (format_.rigid ? a.is_dense() : a.column_stride <= widest_step)) return a;
  const Matrix copy = scratch.take_matrix(format_.dtype, a.rows, a.columns);
  vector::copy(a, copy);
  return copy;
}

Panels Multiplier::right(const Matrix& b, Scratch& scratch) const {
  const int64_t width = format_.panel_width;
  const int64_t rows = format_.dtype == DType::bf16 ? ceil_div(b.rows, 2) : b.rows;
  const int64_t padded_rows = format_.rigid ? round_up(rows, rigid_panel_rows) : rows;
  const int64_t panels = ceil_div(b.columns, width);
  const Matrix packed = scratch.take_matrix(DType::fp32, panels * padded_rows, width);
  for (int64_t index = 0; index < panels; ++index) {
    const Matrix columns = b.column_block(piece_of({0, b.columns}, width, index));
    const Matrix panel = packed.row_block(piece_of({0, packed.rows}, padded_rows, index));
    const int64_t full_rows = columns.columns == width ? rows : 0;
    std::fill(panel.at<float>(full_rows), panel.at<float>(padded_rows), 0.F);
    const Matrix filled = panel.block({0, rows}, {0, columns.columns});
    if (format_.dtype == DType::bf16) {
      pack_pairs(columns, filled, scratch);
    } else {
      vector::copy(columns, filled);
    }
  }
  return {packed.data, b.rows, b.columns, width, padded_rows * width};
}

Panels Multiplier::right_from_cache(const Matrix& b, Scratch& scratch) const {
  if (format_.rigid || b.dtype != DType::fp32 || !b.is_dense() ||
      b.columns % (format_.panel_width / 2) != 0) {
    return right(b, scratch);
  }
  return {b.data, b.rows, b.columns, b.row_stride, format_.panel_width};
}

void Multiplier::multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds,
                          Scratch scratch) const {
  if (!format_.rigid || (c.is_dense() && !adds)) {
    run(a, b, c, adds, scratch);
    return;
  }
  const Matrix product = scratch.take_matrix(DType::fp32, c.rows, c.columns);
  run(a, b, product, false, scratch);
  if (adds) {
    vector::accumulate(product, c);
  } else {
    vector::copy(product, c);
  }
}

// The packed cell is 256 KiB: half of the smallest second-level cache that is common. Its rows are a multiple
// of the squares that are transposed at once.
VectorMultiplier::VectorMultiplier()
    : Multiplier({DType::fp32, vector::panel_width(), false, {2 * vector::strip_rows, 256, 256}}) {}

void VectorMultiplier::run(const Matrix& a, const Panels& b, const Matrix& c, bool adds,
                           Scratch /*scratch*/) const {
  vector::multiply(a, b, c, adds);
}

}  // namespace lockstep::cpu
