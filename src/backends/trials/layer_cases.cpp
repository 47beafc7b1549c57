#include "backends/trials/givens.hpp"

namespace lockstep::trials {
namespace {

using Affine = ops::NormRule::Affine;
using Span = ops::NormRule::Span;
using CurveKind = ops::Curve::Kind;

/// The values are off centre, so that a forgotten mean shows.
Maker norm(const ops::NormRule& rule, int64_t tokens, const Shape& features, bool adds, bool backward) {
  return [=](DType dtype) -> Example {
    const Given x{{dtype, tokens_of(1, tokens).followed_by(features)}, between(-0.5, 1.5)};
    const Given parameter{{dtype, rule.spanned(x.type.shape)}};
    const int64_t whole_width = rule.span == Span::all_heads ? 3 * features.elements() : 0;
    Example example{ops::RmsNorm{{}, rule, adds, whole_width}, {x}};
    if (backward) {
      const Given inverse_rms{{DType::fp32, x.type.shape.without(parameter.type.shape)}, between(1, 2)};
      example = {ops::RmsNormGrad{{}, rule, adds, whole_width}, {{x.type}, x, inverse_rms}};
    }
    example.inputs.insert(example.inputs.end(), std::min<size_t>(rule.parameters(), backward ? 1 : 2),
                          parameter);
    if (adds) example.inputs.push_back({x.type});
    if (whole_width > 0) example.inputs.push_back({{DType::fp32, tokens_of(1, tokens)}, between(20, 90)});
    return example;
  };
}

void add_norm_cases(std::vector<Case>& cases) {
  const Shape wide{{Dim::hidden, 131}};
  const Shape heads{{Dim::kv_heads, 3}, {Dim::q_per_kv, 2}, {Dim::head_dim, 19}};
  for (const bool backward : {false, true}) {
    const std::string name = backward ? "norm_grad" : "norm";
    // A team is some lanes, a warp, or a block; and the last two widths are past what a GPU's block can hold.
    for (const int64_t width : {1, 24, 512, 520, 8192, 8200, 16411}) {
      cases.push_back(
          {name + "_of_width_" + std::to_string(width),
           norm({0.01F, Affine::weight_and_bias, width > 1}, 5, {{Dim::hidden, width}}, true, backward)});
    }
    const Shape whole_heads{{Dim::kv_heads, 3}, {Dim::head_dim, 72}};
    cases.insert(cases.end(),
                 {{name + "_of_each_whole_head", norm({0.01F, Affine::one_plus_weight, false, Span::head}, 45,
                                                      whole_heads, false, backward)},
                  {name + "_of_all_whole_heads",
                   norm({.eps = 0.01F, .span = Span::all_heads}, 9, whole_heads, false, backward)},
                  {name + "_of_whole_vectors_without_parameters",
                   norm({0.01F, Affine::none}, 9, {{Dim::hidden, 64}}, false, backward)}});
    cases.insert(
        cases.end(),
        {{name, norm({0.01F}, 3, {{Dim::hidden, 5}}, false, backward)},
         {name + "_that_adds", norm({0.01F}, 133, wide, true, backward)},
         {name + "_of_whole_vectors", norm({0.01F}, 9, {{Dim::hidden, 1536}}, true, backward)},
         {name + "_centred", norm({0.01F, Affine::weight_and_bias, true}, 133, wide, true, backward)},
         {name + "_without_parameters", norm({0.01F, Affine::none, true}, 70, wide, true, backward)},
         {name + "_of_one_plus_weight", norm({0.01F, Affine::one_plus_weight}, 7, wide, false, backward)},
         {name + "_of_each_head", norm({.eps = 0.01F, .span = Span::head}, 70, heads, false, backward)},
         {name + "_of_all_heads",
          norm({.eps = 0.01F, .span = Span::all_heads}, 70, heads, false, backward)}});
    cases.push_back({name + "_sums", [=](DType dtype) {
                       const Given x{{dtype, tokens_of(2, 35).followed_by(heads)}};
                       return Example{ops::NormSums{},
                                      backward ? std::vector{x, x, {{dtype, heads}}} : std::vector{x}};
                     }});
    cases.push_back({name + "_sums_of_wide_rows", [=](DType dtype) {
                       const Given x = rows_of(dtype, 3, Dim::head_dim, 8203, between(0, 1));
                       return Example{ops::NormSums{},
                                      backward ? std::vector{x, x, {{dtype, x.type.shape.features()}, x.fill}}
                                               : std::vector{x}};
                     }});
  }
  cases.push_back({"norm_of_nan", poisoned(norm({0.01F}, 3, {{Dim::hidden, 37}}, true, false), 0, 1, 36)});
}

Maker curve_of(const ops::Curve& curve, double largest, bool gated, bool backward) {
  return [=](DType dtype) -> Example {
    const Given other = rows_of(dtype, 31, Dim::ffn, 83);
    const Given x{other.type, between(-largest, largest)};
    if (!gated)
      return backward ? Example{ops::PointwiseGrad{{}, curve}, {other, x}}
                      : Example{ops::Pointwise{{}, curve}, {x}};
    return backward ? Example{ops::GatedActivationGrad{{}, curve}, {other, x, other}}
                    : Example{ops::GatedActivation{{}, curve}, {x, other}};
  };
}

Maker activating_gradient(const ops::Curve& curve) {
  return [=](DType dtype) {
    Example example = curve_of(curve, 6, true, true)(dtype);
    example.op = ops::GatedActivationGrad{{}, curve, /*activates=*/true};
    return example;
  };
}

void add_curve_cases(std::vector<Case>& cases) {
  for (const auto& [kind, curve] : {std::pair{"silu", ops::Curve{}},
                                    {"gelu_tanh", {CurveKind::gelu_tanh}},
                                    {"gelu_erf", {CurveKind::gelu_erf}},
                                    {"scale", {CurveKind::scale, 1.7F}},
                                    {"clamp", {CurveKind::clamp, 2.5F}},
                                    {"soft_cap", {CurveKind::soft_cap, 5}}}) {
    for (const bool backward : {false, true}) {
      const std::string name = std::string(kind) + (backward ? "_grad" : "");
      cases.insert(cases.end(), {{name, curve_of(curve, 6, false, backward)},
                                 {name + "_gated_and_saturated", curve_of(curve, 200, true, backward)}});
    }
    cases.push_back({std::string(kind) + "_of_nan", poisoned(curve_of(curve, 1, false, false), 0, 2, 9)});
  }
  cases.insert(cases.end(),
               {{"soft_cap_far_below_the_cap", curve_of({CurveKind::soft_cap, 50}, 0.01, false, false)},
                {"silu_gated", curve_of({}, 6, true, false)},
                {"silu_grad_gated", curve_of({}, 6, true, true)},
                {"silu_grad_activating", activating_gradient({})},
                {"gelu_tanh_grad_activating", activating_gradient({CurveKind::gelu_tanh})},
                {"silu_grad_of_nan", poisoned(curve_of({}, 1, true, true), 1, 2, 9)}});
}

Maker rotary(const ops::Rotary& op, int64_t turned) {
  return [=](DType dtype) -> Example {
    const Shape tokens = tokens_of(2, 45);
    return {op,
            {{{dtype, tokens.followed_by({{Dim::kv_heads, 3}, {Dim::head_dim, op.unturned + turned}})}},
             integers(tokens, [](int64_t t) { return t * 7 % 50; }),
             {{DType::fp32, {{Dim::position, 50}, {Dim::head_dim, turned}}}}}};
  };
}

Example wide_rotary_table(DType /*dtype*/) {
  ops::RotaryTable op{{}, {}, 1.25};
  for (int pair = 0; pair < 67; ++pair) op.frequencies.push_back(1000.0 / (1 + pair * pair * pair));
  return {op, {}, {{{DType::fp32, {{Dim::position, 131}, {Dim::head_dim, 134}}}}}};
}

Given key_heads(DType dtype, int64_t width, int64_t heads = 3) {
  return {{dtype, tokens_of(2, 19).followed_by({{Dim::kv_heads, heads}, {Dim::head_dim, width}})}};
}

}  // namespace

std::vector<Case> layer_cases() {
  std::vector<Case> cases{
      {"rotary", rotary({}, 64)},
      {"rotary_inverse", rotary({{}, true}, 38)},
      {"rotary_of_the_end", rotary({{}, false, false, 5}, 38)},
      {"rotary_interleaved", rotary({{}, false, true, 5}, 38)},
      {"rotary_interleaved_inverse", rotary({{}, true, true}, 6)},
      {"rotary_of_the_end_in_whole_vectors", rotary({{}, false, true, 16}, 32)},
      {"rotary_table_of_wide_heads", wide_rotary_table},
      {"join_keys",
       [](DType dtype) {
         return Example{
             ops::JoinKeys{},
             {key_heads(dtype, 21), {{dtype, tokens_of(2, 19).followed_by({{Dim::head_dim, 18}})}}}};
       }},
      {"join_keys_grad_of_whole_vectors",
       [](DType dtype) { return Example{ops::JoinKeysGrad{{}, 16}, {key_heads(dtype, 40, 9)}}; }},
      {"join_keys_grad",
       [](DType dtype) { return Example{ops::JoinKeysGrad{{}, 18}, {key_heads(dtype, 39)}}; }}};
  add_norm_cases(cases);
  add_curve_cases(cases);
  return cases;
}

}  // namespace lockstep::trials
