#pragma once

#include "backends/cpu/lookahead.hpp"
#include "backends/cpu/panels.hpp"

// Products with AVX-512's bf16 instructions, which Highway 1.0 does not offer.

namespace lockstep::cpu::vector {

inline constexpr int64_t bf16_panel_width = 64;

/// c = a * b, or c += a * b where c is fp32. The depth is even, and the rows of `a` may have any stride. Each
/// element is summed in fp32 in the order of the depth.
void multiply_bf16(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Lookahead& ahead);

}  // namespace lockstep::cpu::vector
