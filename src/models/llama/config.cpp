#include "models/llama/config.hpp"

#include <fmt/format.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "models/llama/hub_tensors.hpp"
#include "models/llama/llama.hpp"
#include "models/rotary_config.hpp"

namespace lockstep {
namespace {

// Under these limits a model has fewer than 2^60 parameters, so counting them cannot overflow.
constexpr int64_t most_layers = 1 << 12;
constexpr int64_t most_heads = 1 << 12;
constexpr int64_t widest_head = 1 << 12;
constexpr int64_t widest_hidden = 1 << 20;
constexpr int64_t widest_ffn = 1 << 22;
constexpr int64_t largest_vocab = 1 << 24;

void read_heads(ConfigFields& fields, std::optional<int64_t> default_kv_heads, Llama& llama) {
  llama.heads = fields.integer("num_attention_heads", 32, {1, most_heads});
  if (llama.hidden % llama.heads != 0) {
    fields.reject("num_attention_heads", fmt::format("it must divide hidden_size, {}", llama.hidden));
  }
  llama.kv_heads =
      fields.is_present("num_key_value_heads") ? llama.heads : default_kv_heads.value_or(llama.heads);
  if (fields.is_set("num_key_value_heads"))
    llama.kv_heads = fields.integer("num_key_value_heads", {}, {1, most_heads});
  if (llama.heads % llama.kv_heads != 0) {
    fields.reject("num_key_value_heads", fmt::format("it must divide num_attention_heads, {}", llama.heads));
  }
  llama.head_dim = fields.is_set("head_dim") ? fields.integer("head_dim", {}, {1, widest_head})
                                             : llama.hidden / llama.heads;
  if (llama.head_dim % 2 != 0 || llama.head_dim > widest_head) {
    fields.reject("head_dim", fmt::format("heads of width {} cannot be used: the width must be even, for the "
                                          "rotary pairs, and at most {}",
                                          llama.head_dim, widest_head));
  }
}

/// As in PyTorch, a negative id counts from the end of the table.
int64_t read_padding_token(ConfigFields& fields, int64_t vocab) {
  if (!fields.is_set("pad_token_id")) return -1;
  return (fields.integer("pad_token_id", {}, {-vocab, vocab - 1}) + vocab) % vocab;
}

void refuse_windows(ConfigFields& fields, const Json& config) {
  constexpr std::string_view no_windows = "every Llama layer attends to all earlier tokens. Remove the field";
  if (fields.is_set("sliding_window")) fields.reject("sliding_window", no_windows);
  if (fields.is_set("layer_types")) {
    for (const Json& type : config.at("layer_types")) {
      if (type != "full_attention") fields.reject("layer_types", no_windows);
    }
  }
}

std::vector<std::pair<std::string, std::string>> identity_of(const Llama& llama, const RotaryConfig& rotary) {
  return {{"vocab_size", fmt::to_string(llama.vocab)},
          {"hidden_size", fmt::to_string(llama.hidden)},
          {"intermediate_size", fmt::to_string(llama.ffn)},
          {"num_hidden_layers", fmt::to_string(llama.layers)},
          {"num_attention_heads", fmt::to_string(llama.heads)},
          {"num_key_value_heads", fmt::to_string(llama.kv_heads)},
          {"head_dim", fmt::to_string(llama.head_dim)},
          {"tie_word_embeddings", fmt::to_string(llama.tied)},
          {"attention_dropout", fmt::to_string(llama.attention_dropout)},
          {"rms_norm_eps", fmt::to_string(llama.norm_eps)},
          {"initializer_range", fmt::to_string(llama.initial_deviation)},
          {"pad_token_id", llama.padding_token < 0 ? "null" : fmt::to_string(llama.padding_token)},
          {"rope_theta", fmt::to_string(rotary.theta)},
          {"rope_scaling", scaling_json(rotary).dump()}};
}

}  // namespace

Llama read_llama_trunk(ConfigFields& fields, const LlamaDefaults& defaults, Model& model, Json& exported) {
  const std::string activation = fields.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish")
    fields.reject("hidden_act", R"(for this family Lockstep supports only "silu")");
  Llama llama;
  llama.vocab = fields.integer("vocab_size", 32000, {1, largest_vocab});
  llama.hidden = fields.integer("hidden_size", 4096, {1, widest_hidden});
  llama.ffn = fields.integer("intermediate_size", defaults.ffn, {1, widest_ffn});
  llama.layers = fields.integer("num_hidden_layers", 32, {1, most_layers});
  read_heads(fields, defaults.kv_heads, llama);
  llama.padding_token = read_padding_token(fields, llama.vocab);
  llama.tied = fields.flag("tie_word_embeddings", false);
  if (fields.is_set("attention_dropout"))
    llama.attention_dropout = static_cast<float>(fields.number("attention_dropout", {}, {0, 1}));
  const double eps = fields.number("rms_norm_eps", defaults.norm_eps, {0, 1});
  const double deviation = fields.number("initializer_range", 0.02, {0, 1});
  llama.norm_eps = static_cast<float>(eps);
  llama.initial_deviation = static_cast<float>(deviation);

  model.max_positions = fields.integer("max_position_embeddings", defaults.max_positions,
                                       {1, std::numeric_limits<int32_t>::max()});
  const RotaryConfig rotary = read_rotary(fields, defaults.rope_theta, model.max_positions);
  llama.rotary_frequencies = rotary_frequencies(rotary, llama.head_dim);

  model.vocab_size = llama.vocab;

  model.identity = identity_of(llama, rotary);
  // transformers 5 refuses a whole number in these.
  exported["rms_norm_eps"] = eps;
  exported["initializer_range"] = deviation;
  write_rotary(rotary, exported);
  return llama;
}

Model read_llama(ConfigFields& fields, Json& exported) {
  refuse_windows(fields, exported);
  fields.ignore({"pretraining_tp"});
  Model model;
  Llama llama = read_llama_trunk(fields, {}, model, exported);
  llama.attention_bias = fields.flag("attention_bias", false);
  llama.mlp_bias = fields.flag("mlp_bias", false);
  model.identity.emplace_back("attention_bias", fmt::to_string(llama.attention_bias));
  model.identity.emplace_back("mlp_bias", fmt::to_string(llama.mlp_bias));
  model.hub_tensors = hub_tensors_of(llama);
  model.graph = [llama](const Workload& workload) { return build_graph(llama, workload); };
  exported["architectures"] = Json::array({"LlamaForCausalLM"});
  return model;
}

}  // namespace lockstep
