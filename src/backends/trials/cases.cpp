#include <algorithm>
#include <array>

#include "backends/trials/givens.hpp"

namespace lockstep::trials {
namespace {

Maker embedding(bool backward, Range held = {0, 23}, int64_t hidden = 67) {
  return [=](DType dtype) -> Example {
    const Given tokens = integers(tokens_of(1, 301), [](int64_t t) { return t * t % 23; });
    const Shape table{{Dim::vocab, held.size()}, {Dim::hidden, hidden}};
    if (!backward) return {ops::Embedding{{}, 4, held.begin}, {tokens, {{dtype, table}}}};
    return {ops::EmbeddingGrad{{}, 4, held.begin},
            {tokens, rows_of(dtype, 301, Dim::hidden, hidden)},
            {{{DType::fp32, table}}}};
  };
}

Maker dropout(float rate, int64_t tokens, int64_t hidden) {
  return [=](DType dtype) -> Example {
    return {ops::Dropout{{}, {rate, 11}},
            {rows_of(dtype, tokens, Dim::hidden, hidden), noise_for(tokens_of(1, tokens))}};
  };
}

enum class Pass : uint8_t { forward, input_grad, weight_grad };

Maker linear(Pass pass, int64_t tokens, int64_t in, const std::vector<int64_t>& outs, bool biased) {
  return [=](DType dtype) -> Example {
    std::vector<Given> dys;
    std::vector<Given> parameters;
    const DType stored = pass == Pass::weight_grad ? DType::fp32 : dtype;
    for (const int64_t out : outs) {
      dys.push_back(rows_of(dtype, tokens, Dim::ffn, out));
      parameters.push_back({{stored, {{Dim::ffn, out}, {Dim::hidden, in}}}});
    }
    const auto joined = [](std::vector<Given> first, const std::vector<Given>& second) {
      first.insert(first.end(), second.begin(), second.end());
      return first;
    };
    if (pass == Pass::input_grad) return {ops::LinearInputGrad{{}, outs.size()}, joined(dys, parameters)};
    for (const int64_t out : outs) {
      if (biased) parameters.push_back({{stored, {{Dim::ffn, out}}}});
    }
    const Given x = rows_of(dtype, tokens, Dim::hidden, in);
    if (pass == Pass::forward) return {ops::Linear{{}, outs.size(), biased}, joined({x}, parameters)};
    return {ops::LinearWeightGrad{{}, outs.size(), biased}, joined({x}, dys), parameters};
  };
}

/// Every fifth target is masked.
Maker head(int64_t tokens, int64_t hidden, int64_t vocab, bool backward, double largest_x = 1,
           float cap = 0) {
  return [=](DType dtype) -> Example {
    const Shape weight{{Dim::vocab, vocab}, {Dim::hidden, hidden}};
    const std::vector<Given> inputs{
        rows_of(dtype, tokens, Dim::hidden, hidden, between(-largest_x, largest_x)),
        {{dtype, weight}},
        integers(tokens_of(1, tokens),
                 [=](int64_t t) { return t % 5 == 4 ? -1 : (vocab - 1 + 7 * t) % vocab; })};
    const Given loss{{DType::fp64, {}}};
    return backward ? Example{ops::HeadLossGrad{{}, cap}, inputs, {loss, {{DType::fp32, weight}}}}
                    : Example{ops::HeadLoss{{}, cap}, inputs, {loss}};
  };
}

Maker optimizer(const Op& op, double squared_norm) {
  return [=](DType dtype) {
    const Given flat{{DType::fp32, {{Dim::element, 40003}}}};
    const Given scalars{{DType::fp64, {{Dim::element, 4}}}, [](int64_t, int64_t i) {
                          return std::array{3.0, 0.25, 2.0, 1e30}[static_cast<size_t>(i)];
                        }};
    Example example{op, {flat, {{DType::fp64, {}}, constant(squared_norm)}, scalars}, {flat}};
    if (op.as<ops::AdamW>())
      example.updates.insert(example.updates.end(), {flat, {flat.type, between(0.01, 1)}});
    if (dtype == DType::bf16) example.updates.push_back({{dtype, flat.type.shape}});
    return example;
  };
}

std::vector<Case> elementwise_cases() {
  const TensorType flat{DType::fp32, {{Dim::element, 50001}}};
  const ops::UpdateRule rule{.weight_decay = 0.1F, .decayed_elements = 20001, .clip = 1};
  const ops::AdamW adamw{{}, rule, 0.9, 0.95, 1e-3F};
  return {
      {"embedding", embedding(false)},
      {"embedding_grad", embedding(true)},
      {"embedding_of_a_part", embedding(false, {3, 13})},
      {"embedding_grad_of_a_part", embedding(true, {3, 13})},
      {"embedding_of_whole_vectors", embedding(false, {3, 13}, 72)},
      {"embedding_grad_of_whole_vectors", embedding(true, {3, 13}, 72)},
      {"dropout_of_whole_vectors", dropout(0.3F, 9, 264)},
      {"dropout", dropout(0.3F, 29, 1301)},
      {"dropout_of_short_rows", dropout(0.5F, 7, 5)},
      {"dropout_of_everything", dropout(1, 3, 37)},
      {"dropout_of_nan", poisoned(dropout(0.9F, 3, 37), 0, 1, 36)},
      {"add",
       [](DType dtype) {
         const Given term = rows_of(dtype, 211, Dim::hidden, 77);
         return Example{ops::Add{}, {term, term}};
       }},
      {"accumulate", [=](DType) { return Example{ops::Accumulate{}, {{flat}}, {{flat}}}; }},
      {"clear", [=](DType dtype) { return Example{ops::Clear{}, {}, {{{dtype, flat.shape}}}}; }},
      {"rotary_table",
       [](DType) {
         return Example{
             ops::RotaryTable{{}, {1, 0.1}}, {}, {{{DType::fp32, {{Dim::position, 9}, {Dim::head_dim, 4}}}}}};
       }},
      {"cache_write",
       [](DType dtype) {
         return Example{ops::CacheWrite{},
                        {{{dtype, tokens_of(2, 3).followed_by({{Dim::head_dim, 13}})}},
                         integers(tokens_of(2, 3), [](int64_t t) { return 6 - t; })},
                        {{{dtype, {{Dim::batch, 2}, {Dim::position, 7}, {Dim::head_dim, 13}}}}}};
       }},
      {"squared_norm", [=](DType) { return Example{ops::SquaredNorm{}, {{flat}}, {{{DType::fp64, {}}}}}; }},
      {"squared_norm_of_nan",
       poisoned([=](DType) { return Example{ops::SquaredNorm{}, {{flat}}, {{{DType::fp64, {}}}}}; }, 0, 0,
                77)},
      {"sgd", optimizer(ops::Sgd{{}, rule}, 1)},
      {"adamw_clipped", optimizer(adamw, 100)},
      {"adamw_skipped", optimizer(adamw, not_a_number)},
  };
}

void add_linear_cases(std::vector<Case>& cases) {
  for (const auto& [name, pass] : {std::pair{std::string("linear"), Pass::forward},
                                   {"linear_input_grad", Pass::input_grad},
                                   {"linear_weight_grad", Pass::weight_grad}}) {
    cases.insert(cases.end(), {{name + "_of_one_element", linear(pass, 1, 1, {1}, true)},
                               {name + "_of_one_token", linear(pass, 1, 167, {150}, true)},
                               {name + "_of_three_deep_tokens", linear(pass, 3, 16400, {3}, false)},
                               {name + "_fused", linear(pass, 29, 37, {24, 7, 10}, true)},
                               {name + "_of_whole_vectors", linear(pass, 32, 64, {96}, false)},
                               {name + "_of_many_tokens", linear(pass, 1101, 19, {21}, true)},
                               {name + "_of_wide_input", linear(pass, 11, 1102, {35}, true)},
                               {name + "_of_wide_output", linear(pass, 11, 34, {1000, 101}, true)},
                               {name + "_of_nan", poisoned(linear(pass, 9, 20, {21}, false), 0, 8, 19)}});
  }
  for (const int64_t tokens : {1, 131}) {
    cases.push_back({"linear_into_fp32_of_" + std::to_string(tokens), [=](DType dtype) {
                       Example example = linear(Pass::forward, tokens, 67, {261}, false)(dtype);
                       example.output_types = {DType::fp32};
                       return example;
                     }});
  }
  cases.push_back({"linear_across_all_cell_edges", linear(Pass::forward, 131, 391, {261}, true)});
  cases.push_back({"linear_of_many_tasks_across", linear(Pass::weight_grad, 2, 8200, {129}, false)});
}

}  // namespace

std::vector<Case> dense_cases() {
  std::vector<Case> cases = elementwise_cases();
  std::ranges::copy(layer_cases(), std::back_inserter(cases));
  std::ranges::copy(bucket_cases(), std::back_inserter(cases));
  add_linear_cases(cases);
  std::ranges::copy(attention_cases(), std::back_inserter(cases));
  std::ranges::copy(split_cases(), std::back_inserter(cases));
  cases.insert(cases.end(), {{"head_loss", head(37, 19, 257, false)},
                             {"head_loss_of_large_logits", head(7, 19, 50, false, 100)},
                             {"head_loss_of_nan", poisoned(head(7, 19, 50, false), 1, 0, 100)},
                             {"head_loss_capped", head(7, 19, 50, false, 10, 3)},
                             {"head_loss_grad_capped", head(37, 19, 301, true, 1, 2)},
                             {"head_loss_grad", head(37, 19, 1301, true)},
                             {"head_loss_grad_of_whole_vectors", head(24, 16, 520, true)},
                             {"head_loss_grad_in_chunks", head(4099, 2, 11, true)},
                             {"head_loss_grad_of_few_words", head(9, 8, 7, true)},
                             {"head_loss_grad_of_long_rows", head(5, 8, 33003, true)},
                             {"head_loss_grad_of_nan", poisoned(head(4, 19, 50, true), 0, 2, 3)}});
  return cases;
}

std::vector<Case> expert_cases() {
  std::vector<Case> cases = routing_cases();
  std::ranges::copy(grouped_cases(), std::back_inserter(cases));
  return cases;
}

std::vector<Case> all_cases() {
  std::vector<Case> cases = dense_cases();
  std::ranges::copy(expert_cases(), std::back_inserter(cases));
  return cases;
}

}  // namespace lockstep::trials
