#include "models/llama/hub_tensors.hpp"

#include <fmt/core.h>

namespace lockstep {

std::vector<HubTensor> hub_tensors_of(const Llama& llama) {
  const int64_t hidden = llama.hidden;
  const int64_t queries = llama.heads * llama.head_dim;
  const int64_t keys = llama.kv_heads * llama.head_dim;
  const std::string head = "lm_head.weight";

  std::vector<HubTensor> tensors;
  tensors.push_back({"embedding.tokens.weight",
                     "model.embed_tokens.weight",
                     {llama.vocab, hidden},
                     llama.tied ? head : ""});
  for (int64_t layer = 0; layer < llama.layers; ++layer) {
    const auto add = [&](std::string_view ours, std::string_view theirs, const std::vector<int64_t>& shape,
                         bool biased) {
      const std::string parameter = fmt::format("layers.{}.{}", layer, ours);
      const std::string name = fmt::format("model.layers.{}.{}", layer, theirs);
      tensors.push_back({parameter + ".weight", name + ".weight", shape});
      if (biased) tensors.push_back({parameter + ".bias", name + ".bias", {shape.front()}});
    };
    add("attention_norm", "input_layernorm", {hidden}, false);
    add("query", "self_attn.q_proj", {queries, hidden}, llama.attention_bias);
    add("key", "self_attn.k_proj", {keys, hidden}, llama.attention_bias);
    add("value", "self_attn.v_proj", {keys, hidden}, llama.attention_bias);
    add("output", "self_attn.o_proj", {hidden, queries}, llama.attention_bias);
    add("mlp_norm", "post_attention_layernorm", {hidden}, false);
    add("gate", "mlp.gate_proj", {llama.ffn, hidden}, llama.mlp_bias);
    add("up", "mlp.up_proj", {llama.ffn, hidden}, llama.mlp_bias);
    add("down", "mlp.down_proj", {hidden, llama.ffn}, llama.mlp_bias);
  }
  tensors.push_back({"head.norm.weight", "model.norm.weight", {hidden}});
  if (!llama.tied) tensors.push_back({"head.logits.weight", head, {llama.vocab, hidden}});
  return tensors;
}

}  // namespace lockstep
