#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

// How tokens find their experts. `choices`, `weights` and `slots` are [batch, seq, choice]. *Sorted rows*
// have that shape with features after it, but are in order of expert, and for one expert in order of token.

/// logits[batch, seq, candidate], bias fp32[candidate] -> weights fp32, choices int32
///
/// A token takes the `chosen` experts with the largest probability plus bias, best first and the lower of two
/// equals. Their weights are their probabilities, without the bias, scaled to sum to 1.
///
/// With a third input, scale fp32[], the loss gains for each sequence of S tokens `scale` times the sum over
/// the E experts of (E / (chosen * S) * the times that it is chosen) * (its mean probability). Only its
/// gradient is computed.
struct Route : OpRules {
  static constexpr std::string_view name = "route";
  int64_t chosen = 1;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const Route&) const = default;
};

/// logits, choices, d_weights, and perhaps slopes fp32[batch, candidate] -> d_logits
///
/// `slopes` is the gradient of each probability of each of a sequence's tokens.
struct RouteGrad : OpRules {
  static constexpr std::string_view name = "route_grad";

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const { return {inputs[0]}; }
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// choices, scale fp32[] -> slopes fp32[batch, candidate] = scale * factor * the times that it is chosen
struct BalanceSlopes : OpRules {
  static constexpr std::string_view name = "balance_slopes";
  int64_t candidates = 1;
  double factor = 0;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const BalanceSlopes&) const = default;
};

/// choices; adds to load int64[candidate] the times that each is chosen. It has no output, so recomputation
/// never repeats it.
struct CountChoices : OpRules {
  static constexpr std::string_view name = "count_choices";

  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// choices -> slots int32, each choice's sorted row; and experts int32, each sorted row's expert
struct SortChoices : OpRules {
  static constexpr std::string_view name = "sort_choices";
  int64_t candidates = 1;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const { return {inputs[0], inputs[0]}; }
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const SortChoices&) const = default;
};

/// x[batch, seq, hidden], slots -> sorted rows, a copy of its token's for each choice
struct Spread : OpRules {
  static constexpr std::string_view name = "spread";
  static constexpr bool cheap_to_repeat = true;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// sorted rows, slots, and perhaps weights -> y[batch, seq, hidden], the weighted sum of each token's rows
struct Collect : OpRules {
  static constexpr std::string_view name = "collect";

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// Collect's three inputs, dy -> d_rows, which may take the rows' place, d_weights
struct CollectGrad : OpRules {
  static constexpr std::string_view name = "collect_grad";

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const { return {inputs[0], inputs[2]}; }
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return {.overwrites = {{0, 0}}}; }
};

}  // namespace lockstep::ops
