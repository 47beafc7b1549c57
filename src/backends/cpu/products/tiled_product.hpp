#pragma once

#include "backends/cpu/products/cells.hpp"

namespace lockstep::cpu {

/// A product of any size, on all of a team's threads. Only the size of its tasks depends on the team.
///
/// Tasks are large, and each packs what it needs just before using it. Where many threads would each pack the
/// same cells for a few rows, a right factor small enough to stay in the caches is packed once, for all.
class TiledProduct {
 public:
  /// Into tasks.
  struct Cut {
    int64_t down = 1;
    int64_t across = 1;
    bool packs_once = false;
  };

  TiledProduct(Team& team, Multiplier& multiplier, const ProductShape& shape);

  const Cut& cut() const { return cut_; }

  /// c = a * b, plus the row `bias` unless its data is null. Either factor may be a transposed view.
  void set(const Matrix& c, const Matrix& a, const Matrix& b, const Matrix& bias = {}) const;
  /// c += a * b, where c is fp32.
  void add(const Matrix& c, const Matrix& a, const Matrix& b) const;

 private:
  void run(const ProductJob& job) const;

  Team* team_;
  Cells cells_;
  Cut cut_;
};

}  // namespace lockstep::cpu
