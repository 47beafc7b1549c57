#pragma once

#include <span>

#include "base/dtype.hpp"
#include "base/range.hpp"

namespace lockstep::cpu {

/// A view of elements of any type. Strides count elements; a row stride of 0 repeats one row.
struct Matrix {
  std::byte* data = nullptr;
  DType dtype = DType::fp32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  static Matrix dense(std::byte* data, DType dtype, int64_t rows, int64_t columns) {
    return {data, dtype, rows, columns, columns};
  }
  bool is_dense() const { return column_stride == 1 && row_stride == columns; }
  /// size_of(dtype), in a form that inner loops can inline.
  int64_t element_bytes() const {
    if (dtype == DType::fp32 || dtype == DType::int32) return 4;
    return dtype == DType::bf16 || dtype == DType::fp16 ? 2 : 8;
  }

  std::byte* address(int64_t row, int64_t column = 0) const {
    return data + (row * row_stride + column * column_stride) * element_bytes();
  }
  template <class Element>
  Element* at(int64_t row, int64_t column = 0) const {
    return reinterpret_cast<Element*>(data) + row * row_stride + column * column_stride;
  }
  /// Of the first row.
  template <class Element>
  std::span<const Element> elements(Range across) const {
    return {at<Element>(0, across.begin), static_cast<size_t>(across.size())};
  }

  Matrix block(Range down, Range across) const {
    return {address(down.begin, across.begin), dtype, down.size(), across.size(), row_stride, column_stride};
  }
  Matrix row_block(Range down) const { return block(down, {0, columns}); }
  Matrix column_block(Range across) const { return block({0, rows}, across); }
  Matrix row(int64_t index) const { return row_block({index, index + 1}); }
  Matrix transposed() const { return {data, dtype, columns, rows, column_stride, row_stride}; }
  /// The first row, `count` times over.
  Matrix repeated(int64_t count) const { return {data, dtype, count, columns, 0, column_stride}; }
};

/// The right factor of a product, cut into panels of a few columns, each of which a kernel reads from top
/// to bottom. A row of a bf16 panel holds two rows of the matrix, interleaved. Strides count 32-bit words.
struct Panels {
  std::byte* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t panel_stride = 0;
};

/// Piece `index` of `whole` cut into pieces of `step`, of which the last may be shorter.
constexpr Range piece_of(Range whole, int64_t step, int64_t index) {
  return intersect(whole, {whole.begin + index * step, whole.begin + (index + 1) * step});
}

/// The step that cuts `size` most evenly into the fewest pieces of at most `limit`, itself a `multiple`.
constexpr int64_t even_step(int64_t size, int64_t limit, int64_t multiple) {
  const int64_t whole = std::max<int64_t>(size, 1);
  return round_up(ceil_div(whole, ceil_div(whole, limit)), multiple);
}

}  // namespace lockstep::cpu
