#include "backends/cuda/kernels/curves.hpp"

#include <numbers>
#include "backends/cuda/kernels/sweep.cuh"

namespace lockstep::cuda {
namespace {

struct CurvePoint {
  float value, slope;
};

/// In far fewer instructions than expf() and a true division take. The slope is a product, because s - s * s
/// would leave only the division's error where s is near 1, and the curves multiply that by up to x cubed.
__device__ __forceinline__ CurvePoint quick_sigmoid(float x) {
  const float odds = exp2f(-std::numbers::log2e_v<float> * fabsf(x));
  const float larger = __fdividef(1, 1 + odds);
  const float smaller = odds * larger;
  return {x < 0 ? smaller : larger, smaller * larger};
}

/// x * open(x), given `open` and its slope.
__device__ __forceinline__ CurvePoint opened_by(float x, float open, float opening) {
  return {x * open, open + x * opening};
}

template <ops::Curve::Kind Chosen>
__device__ __forceinline__ CurvePoint point_on(float x, float constant) {
  using enum ops::Curve::Kind;
  constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  if constexpr (Chosen == silu) {
    const CurvePoint open = quick_sigmoid(x);
    return opened_by(x, open.value, open.slope);
  } else if constexpr (Chosen == gelu_tanh) {
    // (1 + tanh(u)) / 2 is the sigmoid of 2u.
    constexpr float linear = 4 * peak;
    constexpr float cubic = 0.044715F * linear;
    const CurvePoint open = quick_sigmoid(x * (linear + cubic * x * x));
    return opened_by(x, open.value, open.slope * (linear + 3 * cubic * x * x));
  } else if constexpr (Chosen == gelu_erf) {
    return opened_by(x, 0.5F + 0.5F * erff(x * (std::numbers::sqrt2_v<float> / 2)),
                     peak * exp2f(-std::numbers::log2e_v<float> / 2 * x * x));
  } else if constexpr (Chosen == scale) {
    return {constant * x, constant};
  } else if constexpr (Chosen == clamp) {
    return fabsf(x) > constant ? CurvePoint{copysignf(constant, x), 0} : CurvePoint{x, 1};
  } else {
    const float share = tanhf(x * (1 / constant));
    return {constant * share, 1 - share * share};
  }
}

struct CurvePoints {
  Floats values, slopes;
};

template <ops::Curve::Kind Chosen>
__device__ __forceinline__ CurvePoints points_on(const Floats& x, float constant) {
  CurvePoints points;
#pragma unroll
  for (int i = 0; i < octet_size; ++i) {
    const CurvePoint point = point_on<Chosen>(x[i], constant);
    points.values[i] = point.value;
    points.slopes[i] = point.slope;
  }
  return points;
}

__device__ __forceinline__ CurvePoints points_on(const ops::Curve& curve, const Floats& x) {
  using enum ops::Curve::Kind;
  switch (curve.kind) {
    case silu: return points_on<silu>(x, 0);
    case gelu_tanh: return points_on<gelu_tanh>(x, 0);
    case gelu_erf: return points_on<gelu_erf>(x, 0);
    case scale: return points_on<scale>(x, curve.constant);
    case clamp: return points_on<clamp>(x, curve.constant);
    case soft_cap: break;
  }
  return points_on<soft_cap>(x, curve.constant);
}

/// Going forward, one octet of each input would leave too few bytes under way.
constexpr int curve_octets = 2;

template <class Element>
__global__ void curve_kernel(const ops::Curve curve, const CurveRows rows, const Sweep sweep) {
  const Sweep::Spot spot = sweep.spot();
  if (spot.row >= sweep.rows) return;
  const auto place = [&](int k) {
    return OctetPlace(spot.row, spot.piece + k * sweep.pieces, rows.x.columns);
  };
  std::array<Octet<Element>, curve_octets> x;
  std::array<Octet<Element>, curve_octets> up{};
#pragma unroll
  for (int k = 0; k < curve_octets; ++k) {
    x[k] = place(k).template read<Element>(rows.x);
    if (rows.up.data) up[k] = place(k).template read<Element>(rows.up);
  }
#pragma unroll
  for (int k = 0; k < curve_octets; ++k) {
    Floats y = points_on(curve, widen(x[k])).values;
    if (rows.up.data) y = times(y, widen(up[k]));
    place(k).template write<Element>(rows.y, y);
  }
}

template <class Element>
__global__ void curve_grad_kernel(const ops::Curve curve, const CurveGradRows rows, const Sweep sweep) {
  const auto [row, piece] = sweep.spot();
  if (row >= sweep.rows) return;
  const OctetPlace place(row, piece, rows.x.columns);
  const Octet<Element> x = place.read<Element>(rows.x);
  const Octet<Element> dy = place.read<Element>(rows.dy);
  Octet<Element> up{};
  if (rows.up.data) up = place.read<Element>(rows.up);

  const CurvePoints points = points_on(curve, widen(x));
  Floats dx = times(widen(dy), points.slopes);
  if (rows.up.data) {
    place.write<Element>(rows.d_up, times(widen(dy), points.values));
    if (rows.y.data) place.write<Element>(rows.y, times(points.values, widen(up)));
    dx = times(dx, widen(up));
  }
  place.write<Element>(rows.dx, dx);
}

}  // namespace

void apply_curve(const ops::Curve& curve, const CurveRows& rows, cudaStream_t stream) {
  const Sweep sweep{rows.x.rows, ceil_div(octets_in(rows.x.columns), curve_octets)};
  with_element_of(rows.x.dtype, [&]<class Element>(Element) {
    launch_kernel(curve_kernel<Element>, sweep.grid(), stream, curve, rows, sweep);
  });
}

void apply_curve_grad(const ops::Curve& curve, const CurveGradRows& rows, cudaStream_t stream) {
  const Sweep sweep = Sweep::by_octets(rows.x);
  with_element_of(rows.x.dtype, [&]<class Element>(Element) {
    launch_kernel(curve_grad_kernel<Element>, sweep.grid(), stream, curve, rows, sweep);
  });
}

}  // namespace lockstep::cuda
