#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// tokens int32[batch, seq], table[vocab, hidden] -> rows[batch, seq, hidden]
struct Embedding : OpRules {
  static constexpr std::string_view name = "embedding";
  int64_t padding_token = -1;  ///< Its row gets no gradient from the lookup.

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const Embedding&) const = default;
};

/// tokens, d_rows[batch, seq, hidden]; adds to d_table fp32[vocab, hidden], in the tokens' order.
struct EmbeddingGrad : OpRules {
  static constexpr std::string_view name = "embedding_grad";
  int64_t padding_token = -1;

  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  bool operator==(const EmbeddingGrad&) const = default;
};

}  // namespace lockstep::ops
