#include "backends/cpu/products/tiled_product.hpp"

#include <array>
#include <limits>

namespace lockstep::cpu {
namespace {

constexpr int64_t most_common_cells = 32;

/// Room for packing one cell of the right factor. bf16 takes half of it, and may pass through the other half.
int64_t packing_bytes(const ProductShape& cell) { return cell.depth * cell.columns * int64_t{sizeof(float)}; }

/// Calls `visit(parts, size of the largest)` for the ways to cut one side into tasks.
template <class Visit>
void for_each_cut(int64_t size, int64_t step, Visit visit) {
  const int64_t cells = ceil_div(size, step);
  for (int64_t each = std::min(cells, Cells::task_side_limit / step); each > 0; --each) {
    const int64_t parts = ceil_div(cells, each);
    if (ceil_div(cells, parts) == each) visit(parts, std::min(each * step, size));
  }
}

/// The cut that the threads finish soonest. Large tasks move less, and small ones share out better.
TiledProduct::Cut best_cut(const ProductShape& shape, const ProductShape& cell, int threads,
                           bool packs_once) {
  // Moving an element costs about as much as so many multiply-adds.
  constexpr int64_t packing_cost = 16;
  const int64_t right_cost = packs_once ? 2 : packing_cost;
  // Tasks that pack nothing are too short for offers to help, so the last leaves the others idle.
  const double idle_tasks = packs_once ? 0.5 : 0;
  TiledProduct::Cut best;
  double least_time = std::numeric_limits<double>::infinity();
  for_each_cut(shape.rows, cell.rows, [&](int64_t down, int64_t rows) {
    for_each_cut(shape.columns, cell.columns, [&](int64_t across, int64_t columns) {
      const double time = (static_cast<double>(ceil_div(down * across, threads)) + idle_tasks) *
                          static_cast<double>(rows * columns + packing_cost * rows + right_cost * columns);
      if (time >= least_time) return;
      least_time = time;
      best = {down, across, packs_once};
    });
  });
  return best;
}

}  // namespace

TiledProduct::TiledProduct(Team& team, Multiplier& multiplier, const ProductShape& shape)
    : team_(&team),
      cells_(team, multiplier, shape),
      cut_(best_cut(shape, cells_.shape(), team.threads(), false)) {
  const ProductShape& cell = cells_.shape();
  const int64_t cells = ceil_div(shape.columns, cell.columns) * ceil_div(shape.depth, cell.depth);
  const bool packs_often = cut_.down >= 4 && shape.rows < 256 * cut_.down;
  if (packs_often && cells <= most_common_cells && cells * packing_bytes(cell) <= Team::common_bytes)
    cut_ = best_cut(shape, cell, team.threads(), true);
}

void TiledProduct::set(const Matrix& c, const Matrix& a, const Matrix& b, const Matrix& bias) const {
  const ProductJob job{c, a, b, bias};
  if (!job.has_few_rows()) {
    run(job);
    return;
  }
  constexpr int64_t task_columns = 128;
  team_->run(ceil_div(c.columns, task_columns), [&](int64_t task, Scratch scratch) {
    Cells::run_few_rows(job.block({0, c.rows}, piece_of({0, c.columns}, task_columns, task)), scratch);
  });
}

void TiledProduct::add(const Matrix& c, const Matrix& a, const Matrix& b) const { run({c, a, b, {}, true}); }

void TiledProduct::run(const ProductJob& job) const {
  const ProductShape& cell = cells_.shape();
  const int64_t layers = ceil_div(job.b.rows, cell.depth);
  std::array<Panels, most_common_cells> packed;
  if (cut_.packs_once) {
    team_->run(layers * ceil_div(job.b.columns, cell.columns), [&](int64_t index, Scratch own) {
      Scratch place(own.thread(), team_->common() + index * packing_bytes(cell));
      const Range depth = piece_of({0, job.b.rows}, cell.depth, index % layers);
      const Range columns = piece_of({0, job.b.columns}, cell.columns, index / layers);
      packed[static_cast<size_t>(index)] = cells_.multiplier().right(job.b.block(depth, columns), place);
    });
  }
  const auto columns_of = [&](int64_t task) {
    return Cells::part(job.c.columns, cell.columns, cut_.across, task % cut_.across);
  };
  const auto block_of = [&](int64_t task) {
    return job.block(Cells::part(job.c.rows, cell.rows, cut_.down, task / cut_.across), columns_of(task));
  };
  const int64_t tasks = cut_.down * cut_.across;
  team_->run(tasks, [&](int64_t task, Scratch scratch) {
    const ProductJob next = block_of((task + 1) % tasks);
    cells_.run(block_of(task),
               cut_.packs_once ? packed.data() + columns_of(task).begin / cell.columns * layers : nullptr,
               task + 1 < tasks ? &next : nullptr, scratch);
  });
}

}  // namespace lockstep::cpu
