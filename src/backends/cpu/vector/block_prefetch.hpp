#pragma once

#include "backends/cpu/lookahead.hpp"

namespace lockstep::cpu::vector {

/// What a product's kernel fetches while it multiplies the cache line number `line` of a block's rows of `a`:
/// one row of the block's place in `c`, the same line of the rows that follow, and a line of the lookahead.
/// More at once would hold up the loads of the panel.
template <int64_t Rows, int64_t Columns, class Factor, class Result>
[[gnu::always_inline]] inline void prefetch_beside_line(int64_t line, const Factor* a, int64_t a_stride,
                                                        const Result* c, int64_t c_stride, Lookahead& ahead) {
  if (line < Rows) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < Columns; j += Lookahead::line_bytes / int64_t{sizeof(Result)})
      __builtin_prefetch(c + line * c_stride + j);
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < Rows; ++i) __builtin_prefetch(a + (Rows + i) * a_stride, 0, 2);
  ahead.fetch_a_line();
}

}  // namespace lockstep::cpu::vector
