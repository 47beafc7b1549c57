#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

// Products in which each row has the matrix of its expert. `experts` is int32[tokens], in rising order, and
// may end with -1 for rows that are not in use. Those rows hold garbage, which no sum takes in, and their
// results are zeros. `weight` is [expert, out, in], or with several `parts` [expert, part, out, in]; the
// parts' activations are then side by side, as those of ops::Linear are.

/// experts, weight, x[tokens, in] -> each part's y[tokens, out]
struct GroupedLinear : OpRules {
  static constexpr std::string_view name = "grouped_linear";
  size_t parts = 1;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  Storage storage() const { return {{{Side::outputs, 0, parts}}}; }
  bool operator==(const GroupedLinear&) const = default;
};

/// experts, weight, each part's dy -> dx
struct GroupedInputGrad : OpRules {
  static constexpr std::string_view name = "grouped_input_grad";
  size_t parts = 1;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  Storage storage() const { return {{{Side::inputs, 2, parts}}}; }
  bool operator==(const GroupedInputGrad&) const = default;
};

/// experts, x, each part's dy; adds to d_weight fp32.
struct GroupedWeightGrad : OpRules {
  static constexpr std::string_view name = "grouped_weight_grad";
  size_t parts = 1;

  Cost cost(const Types& types) const;
  Storage storage() const { return {{{Side::inputs, 2, parts}}}; }
  bool operator==(const GroupedWeightGrad&) const = default;
};

}  // namespace lockstep::ops
