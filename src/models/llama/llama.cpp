#include "models/llama/llama.hpp"

#include <fmt/core.h>

#include <cmath>

namespace lockstep {
namespace {

ValueId self_attention(Decoder& net, const Llama& model, ValueId x, ValueId angles) {
  const Extent kv_heads{Dim::kv_heads, model.kv_heads};
  const Extent head_dim{Dim::head_dim, model.head_dim};
  const Shape query{kv_heads, {Dim::q_per_kv, model.heads / model.kv_heads}, head_dim};
  const Shape key{kv_heads, head_dim};
  const auto qkv = net.linears(x, {{"query", query}, {"key", key}, {"value", key}}, model.attention_bias);
  const ValueId q = net.rotary(qkv[0], angles);
  const ValueId k = net.rotary(qkv[1], angles);
  const float scale = 1 / std::sqrt(static_cast<float>(model.head_dim));
  const ValueId mixed = net.attention(q, k, qkv[2], {scale, model.window, model.attention_dropout});
  return net.linear(mixed, {"output", {{Dim::hidden, model.hidden}}}, model.attention_bias);
}

ValueId feed_forward(Decoder& net, const Llama& model, ValueId x) {
  const Shape ffn{{Dim::ffn, model.ffn}};
  const auto gate_up = net.linears(x, {{"gate", ffn}, {"up", ffn}}, model.mlp_bias);
  const ValueId activated = net.gated_activation(gate_up[0], gate_up[1]);
  return net.linear(activated, {"down", {{Dim::hidden, model.hidden}}}, model.mlp_bias);
}

}  // namespace

Graph build_graph(const Llama& model, const Workload& workload) {
  return build_graph(model, workload, [&](Decoder& net, ValueId x) { return feed_forward(net, model, x); });
}

Graph build_graph(const Llama& model, const Workload& workload,
                  const std::function<ValueId(Decoder&, ValueId)>& mlp) {
  Decoder net(workload, model.initial_deviation);
  const Shape table_shape{{Dim::vocab, model.vocab}, {Dim::hidden, model.hidden}};

  net.begin_section("embedding");
  const ValueId angles = net.rotary_table(model.rotary_frequencies);
  const ValueId table = net.matrix("tokens", table_shape);
  ValueId x = net.embed(table, model.padding_token);

  for (int64_t layer = 0; layer < model.layers; ++layer) {
    net.begin_section(fmt::format("layers.{}", layer));
    const ValueId attended =
        self_attention(net, model, net.rms_norm("attention_norm", x, model.norm_eps), angles);
    const auto [sum, normed] = net.add_rms_norm("mlp_norm", x, attended, model.norm_eps);
    x = net.add(sum, mlp(net, normed));
  }

  net.begin_section("head");
  x = net.rms_norm("norm", x, model.norm_eps);
  net.head(x, model.tied ? table : net.matrix("logits", table_shape));
  return std::move(net).finish();
}

}  // namespace lockstep
