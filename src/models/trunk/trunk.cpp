#include "models/trunk/trunk.hpp"

#include <fmt/format.h>

namespace lockstep {

Shape Layer::query_shape() const {
  return {{Dim::kv_heads, model.kv_heads},
          {Dim::q_per_kv, model.heads / model.kv_heads},
          {Dim::head_dim, model.head_dim}};
}

Layer::Heads Layer::project(ValueId x) const {
  const Shape key = query_shape().without(Dim::q_per_kv);
  const auto qkv = net.linears(x, {{"query", query_shape()}, {"key", key}, {"value", key}}, model.qkv_bias);
  return {qkv[0], qkv[1], qkv[2]};
}

ValueId Layer::attend_unturned(const Heads& heads) const {
  Decoder::Attending how = model.attending;
  if (model.layers_without_window.contains(index)) how.window = 0;
  return net.linear(net.attention(heads.q, heads.k, heads.v, how), {"output", {{Dim::hidden, model.hidden}}},
                    model.output_bias);
}

ValueId Layer::gated_mlp(ValueId x, const std::string& prefix, int64_t ffn) const {
  const Shape wide{{Dim::ffn, ffn}};
  const auto gate_up = net.linears(x, {{prefix + "gate", wide}, {prefix + "up", wide}}, model.mlp_bias);
  const ValueId activated = net.gated_activation(gate_up[0], gate_up[1], model.activation);
  return net.linear(activated, {prefix + "down", {{Dim::hidden, model.hidden}}}, model.mlp_bias);
}

ValueId self_attention(const Layer& layer, ValueId x) { return layer.attend(layer.project(x)); }

Wiring attention_with_norms(ops::NormRule::Span span) {
  return [span](const Layer& layer, ValueId x) {
    ops::NormRule rule = layer.model.norm;
    rule.span = span;
    const auto [q, k, v] = layer.project(x);
    return layer.attend({layer.net.norm("query_norm", q, rule), layer.net.norm("key_norm", k, rule), v});
  };
}

ValueId feed_forward(const Layer& layer, ValueId x) { return layer.gated_mlp(x, "", layer.model.ffn); }

Wiring pre_norm_layer(Wiring attention, Wiring mlp) {
  return [attention = std::move(attention), mlp = std::move(mlp)](const Layer& layer, ValueId x) {
    const ValueId attended = attention(layer, layer.norm("attention_norm", x));
    const auto [sum, normed] = layer.net.add_norm("mlp_norm", x, attended, layer.model.norm);
    return layer.net.add(sum, mlp(layer, normed));
  };
}

Graph build_graph(const Trunk& model, const Workload& workload, const Wiring& layer) {
  Decoder net(workload, model.initial_deviation);
  const Shape table_shape{{Dim::vocab, model.vocab}, {Dim::hidden, model.hidden}};

  net.begin_section("embedding");
  const ValueId angles = net.rotary_table(model.rotary);
  const ValueId table = net.matrix("tokens", table_shape);
  ValueId x = net.scale(net.embed(table, model.padding_token), model.embedding_scale);

  for (int64_t index = 0; index < model.layers; ++index) {
    net.begin_section(fmt::format("layers.{}", index));
    x = layer({net, model, index, angles}, x);
  }

  net.begin_section("head");
  x = net.norm("norm", x, model.norm);
  net.head(x, model.tied ? table : net.matrix("logits", table_shape), model.logit_cap);
  return std::move(net).finish();
}

}  // namespace lockstep
