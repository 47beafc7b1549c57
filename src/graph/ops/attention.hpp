#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// q[batch, seq, kv_heads, group, head_dim], k and v[batch, keys, kv_heads, head_dim],
/// query_positions int32[batch, seq], key_positions int32[batch, keys]
///   -> out[batch, seq, kv_heads, group, v's head_dim], log_sum_exp fp32[batch, seq, kv_heads, group]
///
/// A query sees the keys of its batch entry whose position is at most its own; positions need not be in
/// order. `keys` is `seq`, or a cache's `position`. The logarithm is natural, and of the scaled scores.
/// A query that sees no key gives zeros and minus infinity, which merge correctly with other blocks.
struct Attention : OpRules {
  static constexpr std::string_view name = "attention";
  float scale = 1;

  std::string attributes() const;
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const Attention&) const = default;
};

/// Attention's five inputs, its two outputs, d_out -> dq, dk, dv
struct AttentionGrad : OpRules {
  static constexpr std::string_view name = "attention_grad";
  float scale = 1;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const AttentionGrad&) const = default;
};

/// x[batch, seq, ...], positions int32[batch, seq]; copies each token's row into cache[batch, position, ...].
struct CacheWrite : OpRules {
  static constexpr std::string_view name = "cache_write";

  Cost cost(const Types& types) const { return {0, 2 * static_cast<double>(types.inputs[0].bytes())}; }
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

}  // namespace lockstep::ops
