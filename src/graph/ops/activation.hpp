#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// A function of one number.
struct Curve {
  enum class Kind : uint8_t {
    silu,
    gelu_tanh,
    gelu_erf,
    scale,     ///< constant * x
    clamp,     ///< To [-constant, constant]. At either end the slope is still 1.
    soft_cap,  ///< constant * tanh(x / constant)
  };
  Kind kind = Kind::silu;
  float constant = 0;

  std::string describe() const;
  bool operator==(const Curve&) const = default;
};

/// x[tokens, ...] -> curve(x), which may take x's place
struct Pointwise : OpRules {
  static constexpr std::string_view name = "pointwise";
  static constexpr bool cheap_to_repeat = true;
  Curve curve;

  std::string attributes() const { return curve.describe(); }
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const { return {inputs[0]}; }
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return {.overwrites = {{0, 0}}}; }
  bool operator==(const Pointwise&) const = default;
};

/// dy, x -> dx, which may take dy's place
struct PointwiseGrad : OpRules {
  static constexpr std::string_view name = "pointwise_grad";
  Curve curve;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return {.overwrites = {{0, 0}}}; }
  bool operator==(const PointwiseGrad&) const = default;
};

/// gate[tokens, ffn], up[tokens, ffn] -> curve(gate) * up
struct GatedActivation : OpRules {
  static constexpr std::string_view name = "gated_activation";
  static constexpr bool cheap_to_repeat = true;
  Curve curve{};

  std::string attributes() const { return curve == Curve{} ? "" : curve.describe(); }
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const GatedActivation&) const = default;
};

/// dy, gate, up -> d_gate, d_up, and if it `activates` curve(gate) * up, which may take dy's place
struct GatedActivationGrad : OpRules {
  static constexpr std::string_view name = "gated_activation_grad";
  Curve curve{};
  bool activates = false;

  std::string attributes() const { return activates ? "activates" : ""; }
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return activates ? Storage{.overwrites = {{2, 0}}} : Storage{}; }
  bool operator==(const GatedActivationGrad&) const = default;
};

}  // namespace lockstep::ops
