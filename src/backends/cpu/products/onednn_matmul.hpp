#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/products/multiplier.hpp"

// Only for the few source files that call oneDNN, whose header is heavy.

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

inline dnnl::memory::desc packed_layout(DType dtype, int64_t depth, int64_t columns) {
  using Tag = dnnl::memory::format_tag;
  return {{depth, columns}, onednn_type(dtype), dtype == DType::bf16 ? Tag::BA16a64b2a : Tag::BA16a64b};
}

/// A dense tile times packed panels, into dense fp32 sums, with a scratchpad that the caller supplies.
inline dnnl::matmul::primitive_desc plan_tile(const dnnl::engine& engine, DType dtype,
                                              const ProductShape& shape) {
  constexpr auto dense = dnnl::memory::format_tag::ab;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return plan_matmul(engine, {{shape.rows, shape.depth}, onednn_type(dtype), dense},
                     packed_layout(dtype, shape.depth, shape.columns),
                     {{shape.rows, shape.columns}, onednn_type(DType::fp32), dense}, attributes);
}

}  // namespace lockstep::cpu
