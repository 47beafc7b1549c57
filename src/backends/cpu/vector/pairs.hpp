#pragma once

#include "backends/cpu/matrix.hpp"

// Products with AVX-512's bf16 instructions, for which Highway has no target.

namespace lockstep::cpu::vector {

/// Whether the processor has them, and nothing better for bf16. Nothing else here may be called without.
bool has_fast_pairs();

inline constexpr int64_t pair_panel_width = 64;

/// c = a * b, or c += a * b. `a` is bf16 and no transposed view, `b` is packed bf16 and `c` is fp32.
void multiply_pairs(const Matrix& a, const Panels& b, const Matrix& c, bool adds);

}  // namespace lockstep::cpu::vector
