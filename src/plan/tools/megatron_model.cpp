#include "plan/tools/megatron_model.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace lockstep::plan {
namespace {

constexpr std::array<std::string_view, 8> megatron_families{"gpt2",  "llama", "mistral",   "mixtral",
                                                            "qwen2", "qwen3", "qwen3_moe", "deepseek_v3"};

void require_field(bool holds, std::string_view field, std::string_view remedy) {
  if (!holds) {
    refuse("{} cannot run this: it has no flag for the model's {}. Set model.config.{} = {}.", megatron_name,
           field, field, remedy);
  }
}

/// A 1 or a 0 for each layer, as the Python expression that Megatron evaluates: "[0]*3+[1]*58".
template <class Predicate>
std::string layer_pattern(const ModelFields& model, Predicate holds) {
  std::vector<std::string> runs;
  const int64_t layers = model.layers();
  for (int64_t first = 0, end = 0; first < layers; first = end) {
    while (end < layers && holds(end) == holds(first)) ++end;
    runs.push_back(fmt::format("[{}]*{}", holds(first) ? 1 : 0, end - first));
  }
  return fmt::to_string(fmt::join(runs, "+"));
}

void add_gpt2(const ModelFields& model, ToolFlags& out) {
  require_field(model.at("activation_function") != "silu", "activation_function", R"("gelu_new")");
  require_field(model.is_on("scale_attn_weights"), "scale_attn_weights", "true");
  require_field(!model.is_on("scale_attn_by_inverse_layer_idx"), "scale_attn_by_inverse_layer_idx", "false");
  out.add("--hidden-size", model.size("n_embd"));
  out.add("--num-attention-heads", model.size("n_head"));
  out.add("--position-embedding-type", "learned_absolute");
  out.add("--norm-epsilon", model.number("layer_norm_epsilon"));
  out.add("--attention-dropout", model.number("attn_pdrop"));
  out.add("--hidden-dropout", model.number("resid_pdrop"));
}

void add_biases(const ModelFields& model, ToolFlags& out) {
  // One flag decides every product's bias, and another adds only those of Q, K and V.
  const bool biased = model.is_on("mlp_bias");
  require_field(model.is_on("attention_bias") == biased, "attention_bias", biased ? "true" : "false");
  if (!biased) out.add("--disable-bias-linear");
  if (model.type() == "qwen2") out.add("--add-qkv-bias");
}

void add_rotary(const ModelFields& model, ToolFlags& out) {
  out.add("--position-embedding-type", "rope");
  out.add("--rotary-base", model.size("rope_theta"));
  const Json scaling = model.at("rope_scaling");
  if (scaling.is_null()) return;
  // Of Llama 3's scaling only the factor has a flag.
  if (scaling.at("rope_type") == "llama3" && scaling.at("original_max_position_embeddings") == 8192 &&
      scaling.at("low_freq_factor") == 1 && scaling.at("high_freq_factor") == 4) {
    out.add("--use-rope-scaling");
    out.add("--rope-scaling-factor", scaling.at("factor").get<double>());
  } else {
    out.notes.emplace_back("The flags leave out the model's rope_scaling, which changes no size or speed.");
  }
}

void add_window(const ModelFields& model, ToolFlags& out) {
  const Json types = model.at("layer_types");
  const auto slides = [&](int64_t layer) {
    return types.at(static_cast<size_t>(layer)) == "sliding_attention";
  };
  if (model.size("sliding_window") == 0) return;
  // Megatron counts the keys before and after a query's own.
  out.add("--window-size", fmt::format("{},0", model.size("sliding_window") - 1));
  if (types.is_array()) out.add("--window-attn-skip-freq", layer_pattern(model, slides));
}

void add_plain_attention(const ModelFields& model, ToolFlags& out) {
  if (model.size("num_key_value_heads") < model.size("num_attention_heads")) {
    out.add("--group-query-attention");
    out.add("--num-query-groups", model.size("num_key_value_heads"));
  }
  out.add("--kv-channels", model.size("head_dim"));
  if (model.type().starts_with("qwen3")) out.add("--qk-layernorm");
  add_window(model, out);
}

void add_latent_attention(const ModelFields& model, ToolFlags& out) {
  out.add("--multi-latent-attention");
  if (model.size("q_lora_rank") > 0) out.add("--q-lora-rank", model.size("q_lora_rank"));
  out.add("--kv-lora-rank", model.size("kv_lora_rank"));
  out.add("--qk-head-dim", model.size("qk_nope_head_dim"));
  out.add("--qk-pos-emb-head-dim", model.size("qk_rope_head_dim"));
  out.add("--v-head-dim", model.size("v_head_dim"));
  out.add("--qk-layernorm");
  out.add("--rope-type", "rope");
  // Its fused kernel for latent attention has only YaRN.
  out.add("--no-rope-fusion");
}

void add_deepseek_routing(const ModelFields& model, ToolFlags& out) {
  require_field(model.is_on("norm_topk_prob"), "norm_topk_prob", "true");
  out.add("--moe-shared-expert-intermediate-size", model.size("n_shared_experts") * model.expert_ffn());
  out.add("--moe-router-score-function", "sigmoid");
  out.add("--moe-router-enable-expert-bias");
  out.add("--moe-router-num-groups", model.size("n_group"));
  out.add("--moe-router-group-topk", model.size("topk_group"));
  out.add("--moe-router-topk-scaling-factor", model.number("routed_scaling_factor"));
}

void add_experts(const ModelFields& model, ToolFlags& out) {
  out.add("--num-experts", model.experts());
  out.add("--moe-router-topk", model.size("num_experts_per_tok"));
  out.add("--moe-ffn-hidden-size", model.expert_ffn());
  const Json listed = model.at("mlp_only_layers");
  const int64_t first = model.size("first_k_dense_replace");
  const int64_t every = std::max<int64_t>(1, model.size("decoder_sparse_step"));
  const auto is_sparse = [&](int64_t layer) {
    return layer >= first && (layer + 1) % every == 0 && std::count(listed.begin(), listed.end(), layer) == 0;
  };
  if (first > 0 || every > 1 || !listed.empty()) out.add("--moe-layer-freq", layer_pattern(model, is_sparse));
  if (model.type() == "deepseek_v3") add_deepseek_routing(model, out);
  if (model.type() == "qwen3_moe" && !model.is_on("norm_topk_prob")) out.add("--moe-router-pre-softmax");
}

void add_trunk(const ModelFields& model, ToolFlags& out) {
  require_field(model.at("hidden_act") == "silu", "hidden_act", R"("silu")");
  out.add("--hidden-size", model.size("hidden_size"));
  out.add("--num-attention-heads", model.size("num_attention_heads"));
  (model.type() == "deepseek_v3" ? add_latent_attention : add_plain_attention)(model, out);
  add_rotary(model, out);
  out.add("--swiglu");
  out.add("--normalization", "RMSNorm");
  out.add("--norm-epsilon", model.number("rms_norm_eps"));
  add_biases(model, out);
  out.add("--attention-dropout", model.number("attention_dropout"));
  out.add("--hidden-dropout", 0);
  if (model.experts() > 0) add_experts(model, out);
}

}  // namespace

ToolFlags megatron_model_flags(const ModelFields& model) {
  if (std::ranges::count(megatron_families, model.type()) == 0) {
    refuse("{} cannot run this: it has no flags for the norms of {}. Leave --for out, or plan one of: {}.",
           megatron_name, model.type(), fmt::join(megatron_families, ", "));
  }
  ToolFlags out{std::string(megatron_name)};
  out.add("--num-layers", model.layers());
  out.add("--ffn-hidden-size", model.ffn());
  (model.type() == "gpt2" ? add_gpt2 : add_trunk)(model, out);
  out.add("--vocab-size", model.size("vocab_size"));
  if (!model.is_on("tie_word_embeddings")) out.add("--untie-embeddings-and-output-weights");
  return out;
}

}  // namespace lockstep::plan
