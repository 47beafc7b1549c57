#include "graph/ops/embedding.hpp"

#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::vector<TensorType> Embedding::infer(std::span<const TensorType> inputs) const {
  const TensorType& table = inputs[1];
  expect_type(name, inputs[0], {DType::int32, inputs[0].shape.tokens()});
  return {{table.dtype, inputs[0].shape.followed_by(table.shape.without(Dim::vocab))}};
}

Cost Embedding::cost(const Types& types) const {
  return {0, 2 * static_cast<double>(types.outputs[0].bytes())};
}

void Embedding::differentiate(Backward& backward) const {
  backward.emit(EmbeddingGrad{{}, padding_token}, {backward.input(0), backward.output_gradient(0)},
                {backward.gradient_sum(backward.input(1))});
}

Placements Embedding::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split(types, arriving);
}

Cost EmbeddingGrad::cost(const Types& types) const {
  const TensorType& d_rows = types.inputs[1];
  return one_pass({.inputs = {d_rows}, .updates = {{types.updates[0].dtype, d_rows.shape}}});
}

Placements EmbeddingGrad::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split_or_partial(types, arriving, 1);
}

}  // namespace lockstep::ops
