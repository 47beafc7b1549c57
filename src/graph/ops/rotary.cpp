#include "graph/ops/rotary.hpp"

#include <fmt/ranges.h>

#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::string Rotary::attributes() const {
  std::vector<std::string> words;
  if (inverse) words.emplace_back("inverse");
  if (interleaved) words.emplace_back("interleaved");
  if (unturned > 0) words.push_back(fmt::format("unturned={}", unturned));
  return fmt::format("{}", fmt::join(words, ", "));
}

std::vector<TensorType> Rotary::infer(std::span<const TensorType> inputs) const {
  const TensorType& x = inputs[0];
  expect_type(name, inputs[1], {DType::int32, x.shape.tokens()});
  expect_type(name, inputs[2],
              {DType::fp32, inputs[2].shape.resized(Dim::head_dim, x.shape[Dim::head_dim] - unturned)});
  return {x};
}

Cost Rotary::cost(const Types& types) const { return one_pass({{types.inputs[0]}, types.outputs}); }

void Rotary::differentiate(Backward& backward) const {
  const ValueId dy = backward.output_gradient(0);
  backward.contribute(backward.input(0), backward.emit(Rotary{{}, !inverse, interleaved, unturned},
                                                       {dy, backward.input(1), backward.input(2)})[0]);
}

Placements Rotary::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_split_or_partial(types, arriving, 0, {Dim::head_dim, Dim::position});
}

}  // namespace lockstep::ops
