#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "base/dtype.hpp"

// For the two source files that call oneDNN.

namespace lockstep::cpu {

inline dnnl::memory::data_type onednn_type(DType dtype) {
  return dtype == DType::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

/// c = a * b, planned for as many threads as OpenMP now allows.
inline dnnl::matmul::primitive_desc plan_matmul(const dnnl::engine& engine, const dnnl::memory::desc& a,
                                                const dnnl::memory::desc& b, const dnnl::memory::desc& c,
                                                const dnnl::primitive_attr& attributes) {
#if DNNL_VERSION_MAJOR < 3
  return {dnnl::matmul::desc(a, b, c), attributes, engine};
#else
  return {engine, a, b, c, attributes};
#endif
}

}  // namespace lockstep::cpu
