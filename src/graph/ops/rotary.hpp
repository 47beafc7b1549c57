#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// Fills its update, table fp32[position, head_dim]: each row has the cosines of position * frequency,
/// then the sines.
struct RotaryTable : OpRules {
  static constexpr std::string_view name = "rotary_table";
  std::vector<double> frequencies;  ///< head_dim / 2 of them, in radians per position.

  bool operator==(const RotaryTable&) const = default;
};

/// x[batch, seq, heads..., head_dim], positions int32[batch, seq], table -> y, which may take x's place
///
/// Turns each pair (i, i + head_dim / 2) by its angle, or back by it if `inverse`.
struct Rotary : OpRules {
  static constexpr std::string_view name = "rotary";
  bool inverse = false;

  std::string attributes() const { return inverse ? "inverse" : ""; }
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return {.overwrites = {{0, 0}}}; }
  bool operator==(const Rotary&) const = default;
};

}  // namespace lockstep::ops
