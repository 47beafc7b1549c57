#pragma once

#include <cuda_runtime_api.h>

#include "graph/ops/activation.hpp"
#include "runtime/matrix.hpp"

namespace lockstep::cuda {

/// y = curve(x) * up
struct CurveRows {
  Matrix x, y;
  Matrix up{};  ///< Without data it counts as 1.
};
void apply_curve(const ops::Curve& curve, const CurveRows& rows, cudaStream_t stream);

struct CurveGradRows {
  Matrix dy, x, dx;
  Matrix up{}, d_up{};  ///< Both or neither.
  Matrix y{};           ///< With them and with data, it gets curve(x) * up.
};
void apply_curve_grad(const ops::Curve& curve, const CurveGradRows& rows, cudaStream_t stream);

}  // namespace lockstep::cuda
