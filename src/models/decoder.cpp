#include "models/decoder.hpp"

#include <fmt/format.h>
#include <algorithm>

namespace lockstep {

Decoder::Decoder(const Workload& workload, float deviation) : workload_(workload), deviation_(deviation) {}

void Decoder::begin_section(std::string name) { graph_.sections.push_back(std::move(name)); }

std::vector<ValueId> Decoder::emit(const Op& op, std::vector<ValueId> inputs, std::vector<ValueId> updates) {
  const Phase phase = inputs.empty() ? Phase::setup : Phase::forward;
  return graph_.add_node(op, std::move(inputs), std::move(updates), graph_.sections.size() - 1, phase);
}

ValueId Decoder::parameter(std::string_view name, std::string_view kind, const Shape& shape,
                           Learning learning) {
  return graph_.add_value({fmt::format("{}.{}.{}", graph_.sections.back(), name, kind),
                           {workload_.dtype, shape},
                           Role::parameter,
                           learning});
}

ValueId Decoder::matrix(std::string_view name, const Shape& shape, float spread) {
  return parameter(name, "weight", shape, {{.deviation = deviation_ * spread}, true});
}

std::vector<ValueId> Decoder::norm_inputs(std::string_view name, ValueId x, const ops::NormRule& rule) {
  const Shape shape = rule.spanned(graph_.values[x].type.shape);
  const float neutral = rule.affine == ops::NormRule::Affine::one_plus_weight ? 0 : 1;
  std::vector<ValueId> inputs{x};
  if (rule.parameters() > 0) inputs.push_back(parameter(name, "weight", shape, {{.mean = neutral}, false}));
  if (rule.parameters() > 1) inputs.push_back(parameter(name, "bias", shape, {}));
  return inputs;
}

ValueId Decoder::input(std::string_view name) {
  const auto [entry, is_new] = inputs_.try_emplace(name);
  if (is_new) {
    const Extent length = name == port::cache_positions ? Extent{Dim::position, workload_.positions}
                                                        : Extent{Dim::seq, workload_.seq};
    TensorType type{name == port::noise ? DType::int64 : DType::int32,
                    {{Dim::batch, workload_.batch}, length}};
    if (name == port::balance_scale) type = {DType::fp32, {}};
    entry->second = graph_.add_value({std::string(name), type, Role::input});
  }
  return entry->second;
}

ValueId Decoder::embed(ValueId table, int64_t padding_token) {
  return emit(ops::Embedding{{}, padding_token}, {input(port::tokens), table})[0];
}

ValueId Decoder::embed_positions(ValueId table) {
  return emit(ops::Embedding{}, {input(port::positions), table})[0];
}

ValueId Decoder::add(ValueId a, ValueId b) { return emit(ops::Add{}, {a, b})[0]; }

ValueId Decoder::apply(const ops::Curve& curve, ValueId x) { return emit(ops::Pointwise{{}, curve}, {x})[0]; }

ValueId Decoder::scale(ValueId x, float factor) {
  if (workload_.dtype == DType::bf16) factor = static_cast<float>(BFloat16(factor));
  return factor == 1 ? x : apply({ops::Curve::Kind::scale, factor}, x);
}

ValueId Decoder::norm(std::string_view name, ValueId x, const ops::NormRule& rule) {
  std::vector<ValueId> inputs = norm_inputs(name, x, rule);
  if (rule.span != ops::NormRule::Span::all_heads) return emit(ops::RmsNorm{{}, rule}, inputs)[0];
  inputs.push_back(emit(ops::NormSums{}, {x})[0]);
  return emit(ops::RmsNorm{{}, rule, false, features_of(x).elements()}, inputs)[0];
}

Decoder::Residual Decoder::add_norm(std::string_view name, ValueId x, ValueId branch,
                                    const ops::NormRule& rule) {
  std::vector<ValueId> inputs = norm_inputs(name, x, rule);
  inputs.push_back(branch);
  const std::vector<ValueId> outputs = emit(ops::RmsNorm{{}, rule, true}, inputs);
  return {outputs[2], outputs[0]};
}

ValueId Decoder::linear(ValueId x, const Projection& projection, bool biased) {
  return linears(x, {projection}, biased)[0];
}

std::vector<ValueId> Decoder::linears(ValueId x, const std::vector<Projection>& projections, bool biased) {
  std::vector<ValueId> inputs{x};
  for (const auto& [name, out, spread] : projections)
    inputs.push_back(matrix(name, out.followed_by(features_of(x)), spread));
  if (biased) {
    for (const Projection& each : projections) inputs.push_back(parameter(each.name, "bias", each.out, {}));
  }
  return emit(ops::Linear{{}, projections.size(), biased}, inputs);
}

ValueId Decoder::rotary_table(const ops::RotaryTable& table) {
  const Shape shape{{Dim::position, workload_.positions}, {Dim::head_dim, 2 * std::ssize(table.frequencies)}};
  const ValueId rows =
      graph_.add_value({graph_.sections.back() + ".rotary_table", {DType::fp32, shape}, Role::state});
  emit(table, {}, {rows});
  return rows;
}

ValueId Decoder::rotary(ValueId x, ValueId table, bool interleaved) {
  const int64_t unturned = features_of(x)[Dim::head_dim] - features_of(table)[Dim::head_dim];
  return emit(ops::Rotary{{}, false, interleaved, unturned}, {x, input(port::positions), table})[0];
}

ValueId Decoder::join_keys(ValueId own, ValueId shared) { return emit(ops::JoinKeys{}, {own, shared})[0]; }

ValueId Decoder::cached(std::string_view name, ValueId x) {
  const Shape rows{{Dim::batch, workload_.batch}, {Dim::position, workload_.positions}};
  const ValueId cache = graph_.add_value({fmt::format("{}.{}", graph_.sections.back(), name),
                                          {workload_.dtype, rows.followed_by(features_of(x))},
                                          Role::state});
  emit(ops::CacheWrite{}, {x, input(port::positions)}, {cache});
  return cache;
}

ValueId Decoder::places() {
  if (!places_) {
    places_ = graph_.add_value({"places", graph_.values[input(port::positions)].type, Role::state});
    emit(ops::Places{{}, {{0, workload_.seq}}}, {}, {*places_});
  }
  return *places_;
}

ops::DropoutRule Decoder::dropout_rule(float rate) {
  return workload_.trains && rate > 0 ? ops::DropoutRule{rate, dropout_sites_++} : ops::DropoutRule{};
}

ValueId Decoder::attention(ValueId q, ValueId k, ValueId v, const Attending& how) {
  ops::Attention op{{}, {how.scale, how.window, dropout_rule(how.dropout), how.cap}};
  const ValueId positions = input(port::positions);
  if (workload_.goal != Workload::Goal::loss) {
    return emit(op, {q, cached("key_cache", k), cached("value_cache", v), positions,
                     input(port::cache_positions), positions})[0];
  }
  op.known = {{{0, workload_.seq}}, {{0, workload_.seq}}, workload_.one_document};
  std::vector<ValueId> inputs{q, k, v, places(), places(), positions};
  if (op.rule.drops()) inputs.push_back(input(port::noise));
  return emit(op, inputs)[0];
}

ValueId Decoder::dropout(ValueId x, float rate) {
  const ops::DropoutRule rule = dropout_rule(rate);
  return rule.rate > 0 ? emit(ops::Dropout{{}, rule}, {x, input(port::noise)})[0] : x;
}

ValueId Decoder::mixture_of_experts(ValueId x, const Mixture& mixture) {
  const std::string section = graph_.sections.back();
  const Shape candidates{{Dim::candidate, mixture.experts}};
  std::vector<ValueId> scored{
      linear(x, {"router", candidates}, false),
      graph_.add_value({section + std::string(port::routing_bias), {DType::fp32, candidates}, Role::state})};
  if (workload_.balances) scored.push_back(input(port::balance_scale));
  const std::vector<ValueId> routed = emit(ops::Route{{}, mixture.routing}, scored);
  const ValueId weights = routed[0];
  const ValueId choices = routed[1];
  if (workload_.trains) {
    emit(ops::CountChoices{}, {choices},
         {graph_.add_value(
             {section + std::string(port::expert_load), {DType::int64, candidates}, Role::total})});
  }

  const Extent experts{Dim::expert, mixture.experts};
  const Extent ffn{Dim::ffn, mixture.ffn};
  const Extent hidden{Dim::hidden, features_of(x)[Dim::hidden]};
  const std::vector<ValueId> sorted = emit(ops::SortChoices{{}, mixture.experts}, {choices});
  const ValueId slots = sorted[0];
  const ValueId rows = emit(ops::Experts{}, {emit(ops::Spread{}, {x, slots})[0], sorted[1],
                                             matrix("experts_in", {experts, {Dim::part, 2}, ffn, hidden}),
                                             matrix("experts_out", {experts, hidden, ffn})})[0];
  return emit(ops::Collect{}, {rows, slots, weights})[0];
}

ValueId Decoder::gated_activation(ValueId gate, ValueId up, const ops::Curve& curve) {
  return emit(ops::GatedActivation{{}, curve}, {gate, up})[0];
}

void Decoder::head(ValueId x, ValueId weight, float cap) {
  if (workload_.goal == Workload::Goal::loss) {
    const ValueId loss = graph_.add_value({std::string(port::loss), {DType::fp64, {}}, Role::total});
    emit(ops::HeadLoss{{}, cap}, {x, weight, input(port::targets)}, {loss});
  } else if (workload_.goal == Workload::Goal::logits) {
    const ValueId product = emit(ops::Linear{}, {x, weight})[0];
    const ValueId result = cap > 0 ? apply({ops::Curve::Kind::soft_cap, cap}, product) : product;
    Value& logits = graph_.values[result];
    logits.name = port::logits;
    logits.role = Role::result;
  }
}

Graph Decoder::finish() && {
  std::ranges::stable_sort(graph_.nodes, {}, &Node::phase);
  return without_dead_nodes(std::move(graph_));
}

}  // namespace lockstep
