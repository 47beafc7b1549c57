#pragma once

#include "backends/cpu/products/multiplier.hpp"

namespace lockstep::cpu {

/// A product of any size, on all of a team's threads.
///
/// Its shape alone cuts it into cells, each one call of the multiplier, and that fixes the result's bits. A
/// task is a rectangle of cells that share their packed operands; only its size depends on the team.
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
  void run_task(const Job& job, Scratch scratch) const;
  void run_few_rows(const Job& job) const;

  Team* team_;
  const Multiplier* multiplier_;
  ProductShape cell_;
  int64_t tasks_down_ = 1;
  int64_t tasks_across_ = 1;
};

}  // namespace lockstep::cpu
