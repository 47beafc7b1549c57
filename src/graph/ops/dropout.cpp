#include "graph/ops/dropout.hpp"

#include <fmt/format.h>

#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::string Dropout::attributes() const { return fmt::format("rate={}", rule.rate); }

std::vector<TensorType> Dropout::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[1], {DType::int64, inputs[0].shape.tokens()});
  return {inputs[0]};
}

void Dropout::differentiate(Backward& backward) const {
  std::vector<ValueId> inputs = backward.node().operands.inputs;
  inputs[0] = backward.output_gradient(0);
  backward.contribute(backward.input(0), backward.emit(*this, inputs)[0]);
}

Placements Dropout::place(const Types& types, std::span<const Placement> arriving) const {
  if (types.inputs.size() == 2) return follow_split(types, arriving, {Dim::hidden});
  return place_by_queries(types, arriving, {2}, {});
}

void Dropout::locate(const Share& share) {
  if (share.parts.contains(Dim::q_per_kv)) rule.first_head = share.first_head();
}

}  // namespace lockstep::ops
