#pragma once

#include "graph/op_rules.hpp"

// `count` projections of one input. Each has a parameter, a result and a placement of its own, but they
// are stored together: the weights follow each other as one matrix [all outputs, inputs], so do the
// biases, and the results are the columns of one matrix. A kernel therefore runs one product, from the
// address of the first of each.

namespace lockstep::ops {

/// x[tokens, in...], weights[out..., in...], and biases[out...] if `biased` -> each y[tokens, out...]
struct Linear : OpRules {
  static constexpr std::string_view name = "linear";
  size_t count = 1;
  bool biased = false;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const;
  bool operator==(const Linear&) const = default;
};

/// each dy, then the weights -> dx
struct LinearInputGrad : OpRules {
  static constexpr std::string_view name = "linear_input_grad";
  size_t count = 1;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const;
  bool operator==(const LinearInputGrad&) const = default;
};

/// x, each dy; adds to each fp32 d_weight, then to each fp32 d_bias if `biased`.
struct LinearWeightGrad : OpRules {
  static constexpr std::string_view name = "linear_weight_grad";
  size_t count = 1;
  bool biased = false;

  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const;
  bool operator==(const LinearWeightGrad&) const = default;
};

}  // namespace lockstep::ops
