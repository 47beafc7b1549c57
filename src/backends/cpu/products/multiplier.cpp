#include "backends/cpu/products/multiplier.hpp"

#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/multiply.hpp"
#include "backends/cpu/vector/multiply_bf16.hpp"
#include "backends/cpu/vector/pack.hpp"

namespace lockstep::cpu {
namespace {

void copy_factor(const Matrix& from, const Matrix& to) {
  if (from.column_stride == 1) {
    vector::copy(from, to);
  } else {
    vector::copy_across(from, to);
  }
}

/// Fills `pairs` with the rows of `b` as bf16, two to a row of words.
void pack_pairs(const Matrix& b, const Matrix& pairs, Scratch scratch) {
  if (b.column_stride == 1) {
    vector::interleave_rows(b, pairs);
  } else if (b.dtype == DType::bf16 && b.rows % 2 == 0 && b.column_stride % 2 == 0 &&
             reinterpret_cast<uintptr_t>(b.data) % sizeof(float) == 0) {
    // The two halves of each word are neighbours already.
    vector::copy_across({b.data, DType::fp32, b.rows / 2, b.columns, 1, b.column_stride / 2}, pairs);
  } else {
    const Matrix upright = scratch.take_matrix(b.dtype, b.rows, b.columns);
    vector::copy_across(b, upright);
    vector::interleave_rows(upright, pairs);
  }
}

}  // namespace

Matrix Multiplier::left(const Matrix& a, Scratch& scratch, int64_t zeros) const {
  if (format_.takes_pairs()) zeros += (a.columns + zeros) % 2;
  // Reading down columns any further apart than this would crowd a few sets of the cache.
  constexpr int64_t widest_step = 64;
  const bool fits =
      format_.rigid ? a.is_dense() : a.column_stride <= (format_.takes_pairs() ? 1 : widest_step);
  if (a.dtype == format_.dtype && fits && zeros == 0) return a;
  const Matrix copy = scratch.take_matrix(format_.dtype, a.rows, a.columns + zeros);
  copy_factor(a, copy.column_block({0, a.columns}));
  for (int64_t row = 0; row < a.rows && zeros > 0; ++row)
    std::fill(copy.address(row, a.columns), copy.address(row, copy.columns), std::byte{0});
  return copy;
}

Panels Multiplier::right(const Matrix& b, Scratch& scratch, int64_t zeros) const {
  const int64_t width = format_.panel_width;
  const int64_t per_word = format_.dtype == DType::bf16 ? 2 : 1;
  const int64_t rows = ceil_div(b.rows, per_word);
  const int64_t padded_rows =
      round_up(ceil_div(b.rows + zeros, per_word), format_.rigid ? rigid_panel_rows : 1);
  const int64_t panels = ceil_div(b.columns, width);
  const Matrix packed = scratch.take_matrix(DType::fp32, panels * padded_rows, width);
  const Panels result{packed.data, b.rows + zeros, b.columns, width, padded_rows * width};
  // deal_rows() takes the usual case, and leaves the edges.
  const bool usual = b.dtype == format_.dtype && b.column_stride == 1;
  const int64_t dealt_panels = usual ? b.columns / width : 0;
  const int64_t dealt_rows = b.rows / per_word;
  if (usual) vector::deal_rows(b.block({0, dealt_rows * per_word}, {0, dealt_panels * width}), result);
  for (int64_t index = 0; index < panels; ++index) {
    const int64_t first = index < dealt_panels ? dealt_rows : 0;
    const Matrix columns = b.block({first * per_word, b.rows}, piece_of({0, b.columns}, width, index));
    const Matrix panel = packed.row_block(piece_of({0, packed.rows}, padded_rows, index));
    const int64_t full_rows = columns.columns == width ? rows : 0;
    std::fill(panel.at<float>(full_rows), panel.at<float>(padded_rows), 0.F);
    const Matrix filled = panel.block({first, rows}, {0, columns.columns});
    if (format_.dtype == DType::bf16) {
      pack_pairs(columns, filled, scratch);
    } else {
      copy_factor(columns, filled);
    }
  }
  return result;
}

Panels Multiplier::right_from_cache(const Matrix& b, Scratch& scratch) const {
  if (format_.rigid || format_.dtype != DType::fp32 || b.dtype != DType::fp32 || !b.is_dense() ||
      b.columns % (format_.panel_width / 2) != 0) {
    return right(b, scratch);
  }
  return {b.data, b.rows, b.columns, b.row_stride, format_.panel_width};
}

void Multiplier::multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds,
                          Scratch scratch) const {
  Lookahead nothing;
  multiply(a, b, c, adds, scratch, nothing);
}

void Multiplier::multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
                          Lookahead& ahead) const {
  if (!format_.rigid || (c.is_dense() && !adds)) {
    run(a, b, c, adds, scratch, ahead);
    return;
  }
  const Matrix product = scratch.take_matrix(DType::fp32, c.rows, c.columns);
  run(a, b, product, false, scratch, ahead);
  if (adds) {
    vector::accumulate(product, c);
  } else {
    vector::copy(product, c);
  }
}

// A cell's rows are a multiple of the squares that are transposed at once.
VectorMultiplier::VectorMultiplier(int64_t cell_columns)
    : Multiplier({DType::fp32, vector::panel_width(), false, {8 * vector::strip_rows, cell_columns, 256}}) {}

void VectorMultiplier::run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch /*scratch*/,
                           Lookahead& ahead) const {
  vector::multiply(a, b, c, adds, ahead);
}

// The packed cell is 384 KiB, and these instructions come with 1 MiB of second-level cache.
Bf16Multiplier::Bf16Multiplier()
    : Multiplier({DType::bf16, vector::bf16_panel_width, false, {8 * vector::strip_rows, 256, 768}}) {}

void Bf16Multiplier::run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch /*scratch*/,
                         Lookahead& ahead) const {
  vector::multiply_bf16(a, b, c, adds, ahead);
}

}  // namespace lockstep::cpu
