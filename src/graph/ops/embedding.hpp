#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// tokens int32[batch, seq], table[vocab, hidden] -> rows[batch, seq, hidden]
///
/// The table may be a part of the whole, from `first_token` on. A token outside it gives zeros.
struct Embedding : OpRules {
  static constexpr std::string_view name = "embedding";
  int64_t padding_token = -1;  ///< Its row gets no gradient from the lookup.
  int64_t first_token = 0;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  Cost cost(const Types& types) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  void locate(const Share& share) { first_token = share.first(Dim::vocab); }
  bool operator==(const Embedding&) const = default;
};

/// tokens, d_rows[batch, seq, hidden]; adds to d_table fp32[vocab, hidden], in the tokens' order.
struct EmbeddingGrad : OpRules {
  static constexpr std::string_view name = "embedding_grad";
  int64_t padding_token = -1;
  int64_t first_token = 0;

  Cost cost(const Types& types) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  void locate(const Share& share) { first_token = share.first(Dim::vocab); }
  bool operator==(const EmbeddingGrad&) const = default;
};

}  // namespace lockstep::ops
