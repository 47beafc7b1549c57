#pragma once

#include "graph/ops/activation.hpp"
#include "runtime/matrix.hpp"

namespace lockstep::cpu::vector {

// The ops of graph/ops/activation.hpp, on operands of one type. Without gating, the data of `up` and `d_up`
// is null.

void apply_curve(const ops::Curve& curve, const Matrix& x, const Matrix& up, const Matrix& y);

struct CurveGradRows {
  Matrix dy, x, dx;
  Matrix up{}, d_up{};
  Matrix y{};  ///< With gating and with data, it gets curve(x) * up.
};
void curve_grad(const ops::Curve& curve, const CurveGradRows& rows);

/// In place. A `cap` of 0 is none.
inline void soft_cap(float cap, const Matrix& x) {
  if (cap > 0) apply_curve({ops::Curve::Kind::soft_cap, cap}, x, {}, x);
}

}  // namespace lockstep::cpu::vector
