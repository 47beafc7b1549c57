#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// x[tokens, hidden], weight[hidden] -> y = x * inverse_rms * weight, inverse_rms fp32[tokens]
///
/// With `adds`, a third input is added to x first, and that sum, rounded to x's type, is both what is
/// normalised and a third output. It may take the third input's place.
struct RmsNorm : OpRules {
  static constexpr std::string_view name = "rms_norm";
  static constexpr bool cheap_to_repeat = true;
  float eps = 0;
  bool adds = false;

  std::string attributes() const;
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return adds ? Storage{.overwrites = {{2, 2}}} : Storage{}; }
  bool operator==(const RmsNorm&) const = default;
};

/// dy, x (what was normalised), weight, inverse_rms -> dx, which may take dy's place, d_weight fp32[hidden]
///
/// With `adds`, a fifth input, the gradient that reaches x along the residual stream, is added to dx.
struct RmsNormGrad : OpRules {
  static constexpr std::string_view name = "rms_norm_grad";
  bool adds = false;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return {.overwrites = {{0, 0}}}; }
  bool operator==(const RmsNormGrad&) const = default;
};

}  // namespace lockstep::ops
