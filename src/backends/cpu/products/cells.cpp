#include "backends/cpu/products/cells.hpp"

#include <bit>
#include <set>

#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/multiply.hpp"

namespace lockstep::cpu {
namespace {

int64_t power_of_two_within(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value)));
}

/// Of the pieces of `size`.
std::set<int64_t> piece_sizes(int64_t size, int64_t step) {
  return {std::min(size, step), (size - 1) % step + 1};
}

}  // namespace

Cells::Cells(Multiplier& multiplier, const ProductShape& shape, Varying varying)
    : multiplier_(&multiplier), varying_(multiplier.format().rigid ? varying : Varying::nothing) {
  const TileFormat& format = multiplier.format();
  cell_ = {format.rigid && varying != Varying::rows ? even_step(shape.rows, format.cell.rows, 16)
                                                    : format.cell.rows,
           even_step(shape.columns, format.cell.columns, format.panel_width),
           varying == Varying::depth ? format.cell.depth : even_step(shape.depth, format.cell.depth, 32)};

  std::set<int64_t> heights = piece_sizes(shape.rows, cell_.rows);
  std::set<int64_t> depths = piece_sizes(shape.depth, cell_.depth);
  if (varying_ == Varying::rows) {
    heights.clear();
    for (int64_t rows = std::min(shape.rows, cell_.rows); rows > 0; --rows) heights.insert(height(rows));
  } else if (varying_ == Varying::depth) {
    depths.clear();
    for (int64_t depth = std::min(shape.depth, cell_.depth); depth > 0; --depth) depths.insert(padded(depth));
  }
  for (const int64_t rows : heights) {
    for (const int64_t columns : piece_sizes(shape.columns, cell_.columns)) {
      for (const int64_t depth : depths) multiplier.expect({rows, columns, depth});
    }
  }
}

Range Cells::part(int64_t size, int64_t step, int64_t parts, int64_t index) {
  const Range cells = part_of({0, ceil_div(size, step)}, parts, index);
  return {cells.begin * step, std::min(cells.end * step, size)};
}

int64_t Cells::height(int64_t rows) const {
  if (rows >= cell_.rows) return cell_.rows;
  return varying_ == Varying::rows ? power_of_two_within(rows) : rows;
}

// Eight steps to each doubling: some 40 depths in all, and 4% of padding on average.
int64_t Cells::padded(int64_t depth) const {
  if (varying_ != Varying::depth) return depth;
  return round_up(depth, std::max<int64_t>(8, power_of_two_within(depth) / 8));
}

void Cells::run(const ProductJob& task, const Panels* packed, Scratch scratch) const {
  const int64_t layers = ceil_div(task.a.columns, cell_.depth);
  const int64_t across = ceil_div(task.c.columns, cell_.columns);
  // A bf16 result is summed here and rounded once. With one layer of depth, each cell reuses the first's
  // place.
  const bool stores_directly =
      multiplier_->format().takes_pairs() && layers == 1 && task.bias.data == nullptr;
  const bool rounds = task.c.dtype != DType::fp32 && !stores_directly;
  const int64_t cell_sums = layers > 1 ? task.c.rows * cell_.columns : 0;
  auto* sums =
      rounds ? scratch.take<float>(std::max(across * cell_sums, cell_.rows * cell_.columns)) : nullptr;

  for (int64_t layer = 0; layer < layers; ++layer) {
    const Range depth = piece_of({0, task.a.columns}, cell_.depth, layer);
    const int64_t zeros = padded(depth.size()) - depth.size();
    Scratch with_left = scratch;
    const Matrix a = multiplier_->left(task.a.column_block(depth), with_left, zeros);
    for (int64_t j = 0; j < across; ++j) {
      const Range columns = piece_of({0, task.c.columns}, cell_.columns, j);
      Scratch with_both = with_left;
      const Panels b = packed ? packed[j * layers + layer]
                              : multiplier_->right(task.b.block(depth, columns), with_both, zeros);
      for (Range rows; rows.begin < task.c.rows; rows.begin = rows.end) {
        rows.end += height(task.c.rows - rows.begin);
        const Matrix result = task.c.block(rows, columns);
        Matrix sum = result;
        if (rounds) {
          float* place = layers > 1 ? sums + j * cell_sums + rows.begin * columns.size() : sums;
          sum = Matrix::dense(reinterpret_cast<std::byte*>(place), DType::fp32, rows.size(), columns.size());
        }
        multiplier_->multiply(a.row_block(rows), b, sum, task.adds || layer > 0, with_both);
        if (layer + 1 < layers) continue;
        if (task.bias.data) vector::accumulate(task.bias.column_block(columns).repeated(sum.rows), sum);
        if (rounds) vector::copy(sum, result);
      }
    }
  }
}

void Cells::run_few_rows(const ProductJob& task, Scratch scratch) {
  constexpr int64_t layer_depth = 16384;
  const Matrix sum = scratch.take_matrix(DType::fp32, task.c.rows, task.c.columns);
  for (int64_t layer = 0; layer < ceil_div(task.a.columns, layer_depth); ++layer) {
    const Range depth = piece_of({0, task.a.columns}, layer_depth, layer);
    const Matrix a = Scratch(scratch).take_matrix(DType::fp32, task.a.rows, depth.size());
    vector::copy(task.a.column_block(depth), a);
    vector::multiply_unpacked(a, task.b.row_block(depth), sum, layer > 0);
  }
  if (task.bias.data) vector::accumulate(task.bias.repeated(sum.rows), sum);
  vector::copy(sum, task.c);
}

}  // namespace lockstep::cpu
