#include "backends/cpu/products/grouped_product.hpp"

#include <algorithm>

namespace lockstep::cpu {
namespace {

Matrix of_expert(Matrix first, int64_t expert) {
  first.data += expert * first.rows * first.columns * first.element_bytes();
  return first;
}

}  // namespace

GroupedProduct::GroupedProduct(Team& team, Multiplier& multiplier, int64_t experts, const ProductShape& shape,
                               Varying varying)
    : team_(&team), cells_(team, multiplier, shape, varying), groups_(static_cast<size_t>(experts)) {}

void GroupedProduct::set(const Matrix& experts, const Matrix& c, const Matrix& a, const Matrix& b) {
  const int64_t used = run(experts, [&](int64_t expert, Range rows) {
    return ProductJob{c.row_block(rows), a.row_block(rows), of_expert(b, expert)};
  });
  team_->share(c.rows - used, c.columns, [&](Range rows) {
    for (int64_t row = used + rows.begin; row < used + rows.end; ++row)
      std::fill(c.address(row), c.address(row, c.columns), std::byte{0});
  });
}

void GroupedProduct::add(const Matrix& experts, const Matrix& c, const Matrix& a, const Matrix& b) {
  run(experts, [&](int64_t expert, Range rows) {
    return ProductJob{of_expert(c, expert), a.column_block(rows), b.row_block(rows), {}, true};
  });
}

template <class JobOf>
int64_t GroupedProduct::run(const Matrix& experts, JobOf job_of) {
  const auto expert_of = [&](int64_t row) { return *experts.at<int32_t>(row); };
  int64_t used = experts.rows;
  while (used > 0 && expert_of(used - 1) < 0) --used;

  // Tasks differ in size, so threads end together only if each has several.
  const int64_t wanted_tasks = team_->threads() == 1 ? 1 : int64_t{6} * team_->threads();
  int64_t tasks = 0;
  int64_t previous = -1;
  group_count_ = 0;
  for (Range rows; rows.begin < used; rows.begin = rows.end) {
    const int64_t expert = expert_of(rows.begin);
    LOCKSTEP_CHECK(previous < expert && expert < std::ssize(groups_), "expert {} follows {}", expert,
                   previous);
    previous = expert;
    while (rows.end < used && expert_of(rows.end) == expert) ++rows.end;
    const Group group = cut(job_of(expert, rows), tasks, ceil_div(wanted_tasks * rows.size(), used));
    groups_[static_cast<size_t>(group_count_++)] = group;
    tasks += group.tasks_down * group.tasks_across;
  }
  team_->run(tasks, [&](int64_t task, Scratch scratch) { run_task(task, scratch); });
  return used;
}

// Each task copies or packs its parts of both factors, which is least work if it is square.
GroupedProduct::Group GroupedProduct::cut(const ProductJob& job, int64_t first_task,
                                          int64_t wanted_tasks) const {
  const ProductShape& cell = cells_.shape();
  const int64_t cells_down = ceil_div(job.c.rows, cell.rows);
  const int64_t cells_across = ceil_div(job.c.columns, cell.columns);
  int64_t down = ceil_div(cells_down, Cells::task_side_limit / cell.rows);
  int64_t across = ceil_div(cells_across, Cells::task_side_limit / cell.columns);
  while (down * across < std::min(wanted_tasks, cells_down * cells_across)) {
    const bool tall = job.c.rows * across > job.c.columns * down;
    ++(down < cells_down && (tall || across == cells_across) ? down : across);
  }
  return {job, first_task, down, across};
}

void GroupedProduct::run_task(int64_t task, Scratch scratch) const {
  const auto later =
      std::upper_bound(groups_.begin(), groups_.begin() + group_count_, task,
                       [](int64_t index, const Group& group) { return index < group.first_task; });
  const auto& [job, first_task, down, across] = *(later - 1);
  const int64_t index = task - first_task;
  const ProductJob block =
      job.block(Cells::part(job.c.rows, cells_.shape().rows, down, index / across),
                Cells::part(job.c.columns, cells_.shape().columns, across, index % across));
  if (job.has_few_rows()) {
    Cells::run_few_rows(block, scratch);
  } else {
    cells_.run(block, nullptr, nullptr, scratch);
  }
}

}  // namespace lockstep::cpu
