#include "graph/ops/sum.hpp"

#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::vector<TensorType> Add::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[1], inputs[0]);
  return {inputs[0]};
}

void Add::differentiate(Backward& backward) const {
  const ValueId gradient = backward.output_gradient(0);
  backward.contribute(backward.input(0), gradient);
  backward.contribute(backward.input(1), gradient);
}

Placements Add::place(const Types& types, std::span<const Placement> arriving) const {
  if (arriving[0] == Placement::partial() && arriving[1] == Placement::partial()) {
    return types.map([](const TensorType&) { return Placement::partial(); });
  }
  return follow_split(types, arriving);
}

Placements Accumulate::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split_or_partial(types, arriving, 0);
}

}  // namespace lockstep::ops
