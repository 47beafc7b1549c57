#include "backends/cpu/products/tiled_product.hpp"

#include <array>
#include <limits>

#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/multiply.hpp"

namespace lockstep::cpu {
namespace {

/// The most rows, and columns, of a task. Its copy of `a` and its fp32 sums must fit in the scratch.
constexpr int64_t task_side_limit = 1056;

constexpr int64_t most_common_cells = 32;

/// Room for packing one cell of the right factor. bf16 takes half of it, and may pass through the other half.
int64_t packing_bytes(const ProductShape& cell) { return cell.depth * cell.columns * int64_t{sizeof(float)}; }

/// Part `index` of `size` elements, when their cells are cut into `parts`.
Range cells_of(int64_t size, int64_t step, int64_t parts, int64_t index) {
  const Range cells = part_of({0, ceil_div(size, step)}, parts, index);
  return {cells.begin * step, std::min(cells.end * step, size)};
}

/// Calls `visit(parts, size of the largest)` for the ways to cut one side into tasks.
template <class Visit>
void for_each_cut(int64_t size, int64_t step, Visit visit) {
  const int64_t cells = ceil_div(size, step);
  for (int64_t each = std::min(cells, task_side_limit / step); each > 0; --each) {
    const int64_t parts = ceil_div(cells, each);
    if (ceil_div(cells, parts) == each) visit(parts, std::min(each * step, size));
  }
}

}  // namespace

TiledProduct::TiledProduct(Team& team, Multiplier& multiplier, const ProductShape& shape)
    : team_(&team), multiplier_(&multiplier) {
  const TileFormat& format = multiplier.format();
  cell_ = {format.rigid ? even_step(shape.rows, format.cell.rows, 16) : format.cell.rows,
           even_step(shape.columns, format.cell.columns, format.panel_width),
           even_step(shape.depth, format.cell.depth, 32)};
  const auto sizes = [](int64_t size, int64_t step) {
    return std::array{std::min(size, step), (size - 1) % step + 1};
  };
  for (const int64_t rows : sizes(shape.rows, cell_.rows)) {
    for (const int64_t columns : sizes(shape.columns, cell_.columns)) {
      for (const int64_t depth : sizes(shape.depth, cell_.depth)) multiplier.expect({rows, columns, depth});
    }
  }

  const int64_t cells = ceil_div(shape.columns, cell_.columns) * ceil_div(shape.depth, cell_.depth);
  // With few rows, tasks divide the columns, and no cell is packed twice anyway.
  packs_once_ =
      shape.rows >= 128 && cells <= most_common_cells && cells * packing_bytes(cell_) <= Team::common_bytes;

  // Large tasks move less, and small ones share out better. Moving an element costs about as much as so many
  // multiply-adds, and the last thread to finish leaves the others idle for a part of a task.
  constexpr int64_t packing_cost = 16;
  const int64_t right_cost = packs_once_ ? 2 : packing_cost;
  const double idle_tasks = packs_once_ ? 0.5 : 0.1;
  double least_time = std::numeric_limits<double>::infinity();
  for_each_cut(shape.rows, cell_.rows, [&](int64_t down, int64_t rows) {
    for_each_cut(shape.columns, cell_.columns, [&](int64_t across, int64_t columns) {
      const double time = (static_cast<double>(ceil_div(down * across, team.threads())) + idle_tasks) *
                          static_cast<double>(rows * columns + packing_cost * rows + right_cost * columns);
      if (time >= least_time) return;
      least_time = time;
      tasks_down_ = down;
      tasks_across_ = across;
    });
  });
}

void TiledProduct::set(const Matrix& c, const Matrix& a, const Matrix& b, const Matrix& bias) const {
  const Job job{c, a, b, bias, false};
  if (c.rows <= 4 && b.row_stride == 1) {
    run_few_rows(job);
  } else {
    run(job);
  }
}

void TiledProduct::add(const Matrix& c, const Matrix& a, const Matrix& b) const { run({c, a, b, {}, true}); }

void TiledProduct::run(const Job& job) const {
  const int64_t layers = ceil_div(job.b.rows, cell_.depth);
  std::array<Panels, most_common_cells> packed;
  if (packs_once_) {
    team_->run(layers * ceil_div(job.b.columns, cell_.columns), [&](int64_t cell, Scratch own) {
      Scratch place(own.thread(), team_->common() + cell * packing_bytes(cell_));
      const Range depth = piece_of({0, job.b.rows}, cell_.depth, cell % layers);
      const Range columns = piece_of({0, job.b.columns}, cell_.columns, cell / layers);
      packed[static_cast<size_t>(cell)] = multiplier_->right(job.b.block(depth, columns), place);
    });
  }
  team_->run(tasks_down_ * tasks_across_, [&](int64_t task, Scratch scratch) {
    const Range rows = cells_of(job.c.rows, cell_.rows, tasks_down_, task / tasks_across_);
    const Range columns = cells_of(job.c.columns, cell_.columns, tasks_across_, task % tasks_across_);
    run_task({job.c.block(rows, columns), job.a.row_block(rows), job.b.column_block(columns),
              job.bias.data ? job.bias.column_block(columns) : Matrix{}, job.adds},
             packs_once_ ? packed.data() + columns.begin / cell_.columns * layers : nullptr, scratch);
  });
}

void TiledProduct::run_task(const Job& job, const Panels* packed, Scratch scratch) const {
  const Range all_rows{0, job.c.rows};
  const int64_t layers = ceil_div(job.a.columns, cell_.depth);
  const int64_t across = ceil_div(job.c.columns, cell_.columns);
  // A bf16 result is summed here and rounded once. With one layer of depth, each cell reuses the first's
  // place.
  const bool rounds = job.c.dtype != DType::fp32;
  const int64_t cell_sums = layers > 1 ? job.c.rows * cell_.columns : 0;
  auto* sums =
      rounds ? scratch.take<float>(std::max(across * cell_sums, cell_.rows * cell_.columns)) : nullptr;

  for (int64_t layer = 0; layer < layers; ++layer) {
    const Range depth = piece_of({0, job.a.columns}, cell_.depth, layer);
    Scratch with_left = scratch;
    const Matrix a = multiplier_->left(job.a.column_block(depth), with_left);
    for (int64_t j = 0; j < across; ++j) {
      const Range columns = piece_of({0, job.c.columns}, cell_.columns, j);
      Scratch with_both = with_left;
      const Panels b =
          packed ? packed[j * layers + layer] : multiplier_->right(job.b.block(depth, columns), with_both);
      for (int64_t first = 0; first < job.c.rows; first += cell_.rows) {
        const Range rows = intersect(all_rows, {first, first + cell_.rows});
        const Matrix result = job.c.block(rows, columns);
        Matrix sum = result;
        if (rounds) {
          float* place = layers > 1 ? sums + j * cell_sums + first * columns.size() : sums;
          sum = Matrix::dense(reinterpret_cast<std::byte*>(place), DType::fp32, rows.size(), columns.size());
        }
        multiplier_->multiply(a.row_block(rows), b, sum, job.adds || layer > 0, with_both);
        if (layer + 1 < layers) continue;
        if (job.bias.data) vector::accumulate(job.bias.column_block(columns).repeated(sum.rows), sum);
        if (rounds) vector::copy(sum, result);
      }
    }
  }
}

// Each weight is used too few times to repay its packing: the product runs at the speed of memory.
void TiledProduct::run_few_rows(const Job& job) const {
  constexpr int64_t task_columns = 128;
  constexpr int64_t layer_depth = 16384;
  team_->run(ceil_div(job.c.columns, task_columns), [&](int64_t task, Scratch scratch) {
    const Range columns = piece_of({0, job.c.columns}, task_columns, task);
    const Matrix sum = scratch.take_matrix(DType::fp32, job.c.rows, columns.size());
    for (int64_t layer = 0; layer < ceil_div(job.a.columns, layer_depth); ++layer) {
      const Range depth = piece_of({0, job.a.columns}, layer_depth, layer);
      const Matrix a = Scratch(scratch).take_matrix(DType::fp32, job.a.rows, depth.size());
      vector::copy(job.a.column_block(depth), a);
      vector::multiply_unpacked(a, job.b.block(depth, columns), sum, layer > 0);
    }
    if (job.bias.data) vector::accumulate(job.bias.column_block(columns).repeated(sum.rows), sum);
    vector::copy(sum, job.c.column_block(columns));
  });
}

}  // namespace lockstep::cpu
