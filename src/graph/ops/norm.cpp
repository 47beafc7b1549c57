#include "graph/ops/norm.hpp"

#include <fmt/format.h>

#include "graph/differentiate.hpp"

namespace lockstep::ops {

std::string RmsNorm::attributes() const {
  std::string text = fmt::format("eps={}", rule.eps);
  if (rule.centres) text += ", centred";
  if (rule.affine == NormRule::Affine::one_plus_weight) text += ", 1 + weight";
  if (rule.span == NormRule::Span::head) text += ", each head";
  if (rule.span == NormRule::Span::all_heads) text += ", all heads";
  return text;
}

std::vector<TensorType> RmsNorm::infer(std::span<const TensorType> inputs) const {
  const TensorType& x = inputs[0];
  const Shape spanned = rule.spanned(x.shape);
  for (const TensorType& parameter : inputs.subspan(1, rule.parameters()))
    expect_type(name, parameter, {x.dtype, spanned});
  std::vector<TensorType> outputs{x, {DType::fp32, x.shape.without(spanned)}};
  if (adds) {
    expect_type(name, inputs.back(), x);
    outputs.push_back(x);
  }
  return outputs;
}

// Over all heads the gradient is the whole norm's, so the sums of squares get none of their own.
void RmsNorm::differentiate(Backward& backward) const {
  const ValueId normalised = adds ? backward.output(2) : backward.input(0);
  const ValueId dy = backward.output_gradient(0);
  std::vector<ValueId> inputs{dy, normalised, backward.output(1)};
  if (rule.parameters() > 0) inputs.push_back(backward.input(1));
  const std::optional<ValueId> residual =
      rule.span == NormRule::Span::token ? backward.take_gradient(normalised) : std::nullopt;
  if (residual) inputs.push_back(*residual);
  if (rule.span == NormRule::Span::all_heads)
    inputs.push_back(backward.emit(NormSums{}, {dy, normalised, backward.input(1)})[0]);

  const std::vector<ValueId> gradients =
      backward.emit(RmsNormGrad{{}, rule, residual.has_value(), whole_width}, inputs);
  for (size_t i = 0; i < gradients.size(); ++i) backward.contribute(backward.input(i), gradients[i]);
  if (adds) backward.contribute(backward.input(gradients.size()), gradients[0]);
}

Placements RmsNorm::place(const Types& types, std::span<const Placement> arriving) const {
  Placements placements = follow_split(types, arriving, {Dim::hidden});
  // Over all heads, each rank has the whole inverse_rms from the whole sum, not a term of it.
  if (placements.outputs[1] == Placement::partial()) placements.outputs[1] = Placement::replicated();
  return placements;
}

std::vector<TensorType> RmsNormGrad::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[0], inputs[1]);
  std::vector<TensorType> outputs(1 + rule.parameters(), {DType::fp32, rule.spanned(inputs[0].shape)});
  outputs[0] = inputs[0];
  return outputs;
}

Placements RmsNormGrad::place(const Types& types, std::span<const Placement> arriving) const {
  if (adds || types.inputs[0].shape.has(Dim::hidden)) return follow_split(types, arriving, {Dim::hidden});
  // Inside attention a partial gradient goes on to the projections' one sum, beside those of the other heads.
  Placements placements = follow_split_or_partial(types, arriving, 0);
  if (rule.span == NormRule::Span::all_heads && placements.inputs[0] == Placement::partial())
    placements.inputs.back() = Placement::partial();
  return placements;
}

Placements NormSums::place(const Types& types, std::span<const Placement> arriving) const {
  return types.inputs.size() == 1 ? follow_split(types, arriving)
                                  : follow_split_or_partial(types, arriving, 0);
}

}  // namespace lockstep::ops
