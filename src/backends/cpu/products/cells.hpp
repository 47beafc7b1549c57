#pragma once

#include "backends/cpu/products/multiplier.hpp"

namespace lockstep::cpu {

/// c = a * b, plus the row `bias` unless its data is null; or c += a * b, where c is fp32. Either factor may
/// be a transposed view.
struct ProductJob {
  Matrix c, a, b;
  Matrix bias{};
  bool adds = false;

  ProductJob block(Range rows, Range columns) const {
    return {c.block(rows, columns), a.row_block(rows), b.column_block(columns),
            bias.data ? bias.column_block(columns) : Matrix{}, adds};
  }
  /// Whether each weight is used too few times to repay its packing, and can be read where it lies.
  bool has_few_rows() const { return !adds && c.rows <= 4 && b.row_stride == 1; }
};

/// The size of a product that only a launch knows. Its shape then has the largest that it can be.
enum class Varying : uint8_t { nothing, rows, depth };

/// How a product is cut into cells, each one call of the multiplier. The product's shape and the multiplier
/// decide, and that fixes the result's bits. A *task* is a rectangle of whole cells, for one thread, which
/// offers their rows to threads that are idle.
///
/// A rigid multiplier is compiled for a few values of a varying size. Rows are then taken in powers of two,
/// which wastes nothing. A depth is padded with zeros instead, because each further layer is a pass over the
/// result.
class Cells {
 public:
  /// The most rows, and columns, of a task. Its copy of `a` and its fp32 sums must fit in the scratch.
  static constexpr int64_t task_side_limit = 1056;

  Cells(Team& team, Multiplier& multiplier, const ProductShape& shape, Varying varying = Varying::nothing);

  const Multiplier& multiplier() const { return *multiplier_; }
  const ProductShape& shape() const { return cell_; }

  /// The cells in part `index` of `size` elements, when they are cut into `parts`.
  static Range part(int64_t size, int64_t step, int64_t parts, int64_t index);

  /// `packed` is null, or has the task's cells of `b`, each column of cells from top to bottom. `next`
  /// is null, or the task of the same job that this thread is likely to run next.
  void run(const ProductJob& task, const Panels* packed, const ProductJob* next, Scratch scratch) const;
  /// For some columns of a job that has few rows. It runs at the speed of memory.
  static void run_few_rows(const ProductJob& task, Scratch scratch);

 private:
  struct Stack;
  void multiply_rows(const Stack& stack, Range rows, Lookahead& ahead, Scratch scratch) const;
  /// The cell of `b` that run() packs after that of this layer and column `j`. Empty if there is none.
  Matrix right_after(const ProductJob& task, int64_t layer, int64_t j, const ProductJob* next) const;
  /// Of the next call, when so many rows are left.
  int64_t height(int64_t rows) const;
  int64_t padded(int64_t depth) const;

  Team* team_;
  const Multiplier* multiplier_;
  Varying varying_;  ///< Nothing, for a multiplier that takes any shape.
  ProductShape cell_;
};

}  // namespace lockstep::cpu
