#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// gate[tokens, ffn], up[tokens, ffn] -> silu(gate) * up
struct GatedActivation : OpRules {
  static constexpr std::string_view name = "gated_activation";
  static constexpr bool cheap_to_repeat = true;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// dy, gate, up -> d_gate, d_up
struct GatedActivationGrad : OpRules {
  static constexpr std::string_view name = "gated_activation_grad";

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

}  // namespace lockstep::ops
