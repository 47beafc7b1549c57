#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// x[tokens, hidden], weight[vocab, hidden], targets int32[tokens]; adds to loss_sum fp64[]
///
/// The cross-entropy of the logits x * weight^T, summed over the tokens whose target is not negative.
/// Kernels work through the tokens in chunks: the whole matrix of logits never exists.
struct HeadLoss : OpRules {
  static constexpr std::string_view name = "head_loss";

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// HeadLoss's inputs -> dx; adds to loss_sum, and to d_weight fp32[vocab, hidden]
///
/// The forward and both backward products in one op, so that each chunk's logits are formed once. The
/// gradients are those of the sum: the optimizer divides by the step's number of targets.
struct HeadLossGrad : OpRules {
  static constexpr std::string_view name = "head_loss_grad";

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const { return {inputs[0]}; }
  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

}  // namespace lockstep::ops
