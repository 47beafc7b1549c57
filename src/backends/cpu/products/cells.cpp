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

Cells::Cells(Team& team, Multiplier& multiplier, const ProductShape& shape, Varying varying)
    : team_(&team),
      multiplier_(&multiplier),
      varying_(multiplier.format().rigid ? varying : Varying::nothing) {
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

/// The cells of a task that multiply by one cell of `b`.
struct Cells::Stack {
  Matrix a;
  Panels b;
  Matrix result;
  Matrix bias;  ///< It has data only in the last layer.
  Matrix sums;  ///< Where the layers add up, which may be the result. Without data, in each call's scratch.
  bool adds;
  bool rounds;  ///< Whether the sums are now complete, and not yet in the result.
};

void Cells::multiply_rows(const Stack& stack, Range all_rows, Lookahead& ahead, Scratch scratch) const {
  for (Range rows{all_rows.begin, all_rows.begin}; rows.end < all_rows.end; rows.begin = rows.end) {
    rows.end += height(all_rows.end - rows.begin);
    Scratch spare = scratch;
    const Matrix sums = stack.sums.data ? stack.sums.row_block(rows)
                                        : spare.take_matrix(DType::fp32, rows.size(), stack.result.columns);
    multiplier_->multiply(stack.a.row_block(rows), stack.b, sums, stack.adds, spare, ahead);
    if (stack.bias.data) vector::accumulate(stack.bias.repeated(sums.rows), sums);
    if (stack.rounds) vector::copy(sums, stack.result.row_block(rows));
  }
}

Matrix Cells::right_after(const ProductJob& task, int64_t layer, int64_t j, const ProductJob* next) const {
  const auto cell_of = [&](const Matrix& b, int64_t down, int64_t across) {
    return b.block(piece_of({0, b.rows}, cell_.depth, down), piece_of({0, b.columns}, cell_.columns, across));
  };
  if ((j + 1) * cell_.columns < task.b.columns) return cell_of(task.b, layer, j + 1);
  if ((layer + 1) * cell_.depth < task.b.rows) return cell_of(task.b, layer + 1, 0);
  return next ? cell_of(next->b, 0, 0) : Matrix{};
}

void Cells::run(const ProductJob& task, const Panels* packed, const ProductJob* next, Scratch scratch) const {
  const int64_t layers = ceil_div(task.a.columns, cell_.depth);
  const int64_t across = ceil_div(task.c.columns, cell_.columns);
  const auto depth_of = [&](int64_t layer) { return piece_of({0, task.a.columns}, cell_.depth, layer); };
  // A bf16 result is summed apart and rounded once.
  const bool stores_directly =
      multiplier_->format().takes_pairs() && layers == 1 && task.bias.data == nullptr;
  const bool rounds = task.c.dtype != DType::fp32 && !stores_directly;
  // A row for each column of cells, where there are several layers.
  const Matrix kept =
      rounds && layers > 1 ? scratch.take_matrix(DType::fp32, across, task.c.rows * cell_.columns) : Matrix{};

  for (int64_t layer = 0; layer < layers; ++layer) {
    const Range depth = depth_of(layer);
    const int64_t zeros = padded(depth.size()) - depth.size();
    const bool is_last = layer + 1 == layers;
    const ProductJob* later = is_last ? next : &task;
    const Range later_depth = depth_of((layer + 1) % layers);
    Scratch with_left = scratch;
    const Matrix a = multiplier_->left(task.a.column_block(depth), with_left, zeros);
    const bool copies_left = a.data != task.a.column_block(depth).data;
    for (int64_t j = 0; j < across; ++j) {
      const Range columns = piece_of({0, task.c.columns}, cell_.columns, j);
      Scratch with_both = with_left;
      Stack stack{.a = a,
                  .b = packed ? packed[j * layers + layer]
                              : multiplier_->right(task.b.block(depth, columns), with_both, zeros),
                  .result = task.c.column_block(columns),
                  .bias = is_last && task.bias.data ? task.bias.column_block(columns) : Matrix{},
                  .sums = rounds ? Matrix{} : task.c.column_block(columns),
                  .adds = task.adds || layer > 0,
                  .rounds = rounds && is_last};
      if (kept.data) stack.sums = Matrix::dense(kept.address(j), DType::fp32, task.c.rows, columns.size());

      // What is packed next, and a part of what is copied for the next layer.
      Lookahead ahead;
      if (!packed) ahead.add(right_after(task, layer, j, next));
      if (copies_left && later) ahead.add(later->a.column_block(part_of(later_depth, across, j)));

      team_->offer(ceil_div(task.c.rows, cell_.rows), with_both, [&](int64_t index, Scratch spare) {
        Lookahead nothing;
        multiply_rows(stack, piece_of({0, task.c.rows}, cell_.rows, index),
                      spare.thread() == scratch.thread() ? ahead : nothing, spare);
      });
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
