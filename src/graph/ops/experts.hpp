#pragma once

#include "graph/op_rules.hpp"
#include "graph/ops/grouped_linear.hpp"
#include "graph/ops/rounds.hpp"

namespace lockstep::ops {

// Gated feed-forward experts on sorted rows (see routing.hpp), wherever the experts are.

/// rows[tokens, hidden], experts int32[tokens], w_in[expert, part 2, ffn, hidden], w_out[expert, hidden, ffn]
///   -> y[tokens, hidden], and for the gradient gate and up[tokens, ffn]
struct Experts : OpRules {
  static constexpr std::string_view name = "experts";
  static constexpr Runner runner = Runner::expansion;
  bool on_other_ranks = false;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const Experts&) const = default;
};

/// Experts' four inputs, gate, up, dy -> d_rows, and for W activated, d_gate and d_up
///
/// With experts on other ranks it also adds to d_w_in and d_w_out the terms of the rows beyond the first
/// round, for which nothing can be kept.
struct ExpertsGrad : OpRules {
  static constexpr std::string_view name = "experts_grad";
  static constexpr Runner runner = Runner::expansion;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const {
    return {inputs[0], inputs[4], inputs[4], inputs[4]};
  }
  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// ExpertsGrad's last three outputs; adds to d_w_in and d_w_out. It reads whatever else that op had.
struct ExpertsWeightGrad : OpRules {
  static constexpr std::string_view name = "experts_weight_grad";
  static constexpr Runner runner = Runner::expansion;

  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

}  // namespace lockstep::ops
