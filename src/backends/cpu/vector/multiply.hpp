#pragma once

#include <string_view>

#include "backends/cpu/lookahead.hpp"
#include "backends/cpu/panels.hpp"

namespace lockstep::cpu::vector {

/// The instruction set that Highway has chosen.
std::string_view target_name();

/// The columns in a panel. multiply() reads a last, narrower one to half of this width or to all of it.
int64_t panel_width();
/// multiply() is fastest on a multiple of this many rows.
inline constexpr int64_t strip_rows = 6;

/// c = a * b, or c += a * b, all in fp32. `a` may have any strides. Each element is summed in the order of
/// the depth, so its bits do not depend on which other rows and columns are in the call.
void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Lookahead& ahead);

/// The same for a few rows, where packing `b` would cost more than the product. `b` is a transposed view.
void multiply_unpacked(const Matrix& a, const Matrix& b, const Matrix& c, bool adds);

}  // namespace lockstep::cpu::vector
