#pragma once

#include "backends/cpu/products/cells.hpp"

namespace lockstep::cpu {

/// A product of any size, on all of a team's threads. Only the size of its tasks depends on the team.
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
  void run(const ProductJob& job) const;

  Team* team_;
  Cells cells_;
  bool packs_once_;
  int64_t tasks_down_ = 1;
  int64_t tasks_across_ = 1;
};

}  // namespace lockstep::cpu
