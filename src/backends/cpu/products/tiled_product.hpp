#pragma once

#include "backends/cpu/products/multiplier.hpp"

namespace lockstep::cpu {

/// A product of any size, on all of a team's threads.
///
/// Its shape alone cuts it into cells, each one call of the multiplier, and that fixes the result's bits. A
/// task is a rectangle of cells; only its size depends on the team.
///
/// A right factor small enough to stay in the caches is packed once, for all tasks, which can then be small
/// and share out evenly. Otherwise tasks are large, and each packs what it needs just before using it.
class TiledProduct {
 public:
  TiledProduct(Team& team, Multiplier& multiplier, const ProductShape& shape);

  /// c = a * b, plus the row `bias` unless its data is null. Either factor may be a transposed view.
  void set(const Matrix& c, const Matrix& a, const Matrix& b, const Matrix& bias = {}) const;
  /// c += a * b, where c is fp32.
  void add(const Matrix& c, const Matrix& a, const Matrix& b) const;

 private:
  struct Job {
    Matrix c, a, b, bias;
    bool adds;
  };
  void run(const Job& job) const;
  /// `packed` is null, or has the task's cells of `b`, each column of cells from top to bottom.
  void run_task(const Job& job, const Panels* packed, Scratch scratch) const;
  void run_few_rows(const Job& job) const;

  Team* team_;
  const Multiplier* multiplier_;
  ProductShape cell_;
  bool packs_once_;
  int64_t tasks_down_ = 1;
  int64_t tasks_across_ = 1;
};

}  // namespace lockstep::cpu
