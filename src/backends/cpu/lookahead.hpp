#pragma once

#include <array>

#include "base/error.hpp"
#include "runtime/matrix.hpp"

namespace lockstep::cpu {

/// Matrices that a thread will soon copy, which a product's kernel fetches meanwhile, a line now and then.
/// A core can wait for only so many lines at once, so a copy straight from memory leaves it idle, and a burst
/// of prefetches would too.
class Lookahead {
 public:
  static constexpr int64_t line_bytes = 64;

  /// After those added before. It may be a transposed view, or empty.
  void add(const Matrix& matrix) {
    LOCKSTEP_CHECK(count_ < waiting_.size(), "too many matrices to fetch");
    const Matrix upright = matrix.column_stride == 1 ? matrix : matrix.transposed();
    if (upright.rows == 0) return;
    const int64_t bytes = upright.element_bytes();
    waiting_[count_++] = {upright.data, upright.rows, upright.columns * bytes, upright.row_stride * bytes};
  }

  /// It must make no call, which would spill a kernel's sums.
  [[gnu::always_inline]] void fetch_a_line() {
    if (current_ == count_) return;
    Rows& rows = waiting_[current_];
    __builtin_prefetch(rows.first + offset_, 0, 2);
    offset_ += line_bytes;
    if (offset_ < rows.bytes_each) return;
    offset_ = 0;
    if (--rows.count == 0) {
      ++current_;
    } else {
      rows.first += rows.stride_bytes;
    }
  }

 private:
  struct Rows {
    const std::byte* first;
    int64_t count, bytes_each, stride_bytes;
  };

  std::array<Rows, 3> waiting_{};
  size_t count_ = 0;
  size_t current_ = 0;
  int64_t offset_ = 0;
};

}  // namespace lockstep::cpu
