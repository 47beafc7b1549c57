#pragma once

#include "backends/cpu/products/cells.hpp"

namespace lockstep::cpu {

/// One product for each expert, on the rows that a launch gives it, with the tasks of all in one run of the
/// team.
///
/// `experts` has each row's expert, in rising order, and may end with -1 for rows that are never read. A
/// matrix of the first expert stands for those of all, which follow it without gaps.
class GroupedProduct {
 public:
  /// `shape` is that of an expert which has all rows. They are its `varying` size.
  GroupedProduct(Team& team, Multiplier& multiplier, int64_t experts, const ProductShape& shape,
                 Varying varying);

  /// c = a * (the row's expert's b), or zeros for a row without one.
  void set(const Matrix& experts, const Matrix& c, const Matrix& a, const Matrix& b);
  /// Each expert's c += (its columns of a) * (its rows of b), where c is fp32.
  void add(const Matrix& experts, const Matrix& c, const Matrix& a, const Matrix& b);

 private:
  /// The work of an expert that has rows.
  struct Group {
    ProductJob job;
    int64_t first_task = 0;
    int64_t tasks_down = 1;
    int64_t tasks_across = 1;
  };
  /// Runs `job_of(expert, rows)` for each expert that has rows, and returns how many rows are in use.
  template <class JobOf>
  int64_t run(const Matrix& experts, JobOf job_of);
  Group cut(const ProductJob& job, int64_t first_task, int64_t wanted_tasks) const;
  void run_task(int64_t task, Scratch scratch) const;

  Team* team_;
  Cells cells_;
  std::vector<Group> groups_;  ///< With room for every expert.
  int64_t group_count_ = 0;
};

}  // namespace lockstep::cpu
