#include "models/mixtral/config.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <limits>

#include "models/llama/config.hpp"
#include "models/llama/hub_tensors.hpp"
#include "models/mixtral/mixtral.hpp"

namespace lockstep {
namespace {

constexpr int64_t most_experts = 1 << 10;
/// Each has three tensors in a Hugging Face folder. The limit also keeps the count of parameters below 2^61.
constexpr int64_t most_experts_in_all_layers = 1 << 16;

std::vector<HubTensor> hub_tensors_of(const Mixtral& mixtral) {
  const int64_t hidden = mixtral.trunk.hidden;
  const int64_t ffn = mixtral.trunk.ffn;
  return hub_tensors_of(mixtral.trunk, [&](const AddHubTensor& add) {
    add("router.weight", "block_sparse_moe.gate.weight", {mixtral.experts, hidden}, 0);
    for (int64_t expert = 0; expert < mixtral.experts; ++expert) {
      const auto name = [&](std::string_view matrix) {
        return fmt::format("block_sparse_moe.experts.{}.{}.weight", expert, matrix);
      };
      add("experts_in.weight", name("w1"), {ffn, hidden}, 2 * expert * ffn * hidden);
      add("experts_in.weight", name("w3"), {ffn, hidden}, (2 * expert + 1) * ffn * hidden);
      add("experts_out.weight", name("w2"), {hidden, ffn}, expert * ffn * hidden);
    }
  });
}

}  // namespace

Model read_mixtral(ConfigFields& fields, Json& exported) {
  Model model;
  const LlamaDefaults defaults{
      .ffn = 14336, .kv_heads = 8, .norm_eps = 1e-5, .rope_theta = 1e6, .max_positions = 131072};
  Mixtral mixtral{read_llama_trunk(fields, defaults, model, exported)};
  if (fields.is_set("sliding_window"))
    mixtral.trunk.window = fields.integer("sliding_window", {}, {1, std::numeric_limits<int32_t>::max()});
  mixtral.experts = fields.integer(
      "num_local_experts", 8, {1, std::min(most_experts, most_experts_in_all_layers / mixtral.trunk.layers)});
  mixtral.experts_per_token = fields.integer("num_experts_per_tok", 2, {1, most_experts});
  if (mixtral.experts_per_token > mixtral.experts) {
    fields.reject("num_local_experts", fmt::format("each token is to choose {} experts (num_experts_per_tok)",
                                                   mixtral.experts_per_token));
  }
  if (fields.number("router_jitter_noise", 0, {0, 1}) > 0) {
    fields.reject("router_jitter_noise",
                  "noise on the router's input is not supported. To go without, set "
                  "model.config.router_jitter_noise = 0");
  }
  // transformers' balance loss changes with how a batch is cut. optimizer.balance_loss takes its place.
  fields.ignore({"output_router_logits", "router_aux_loss_coef"});

  model.identity.emplace_back("sliding_window",
                              mixtral.trunk.window > 0 ? fmt::to_string(mixtral.trunk.window) : "null");
  model.identity.emplace_back("num_local_experts", fmt::to_string(mixtral.experts));
  model.identity.emplace_back("num_experts_per_tok", fmt::to_string(mixtral.experts_per_token));
  model.hub_tensors = hub_tensors_of(mixtral);
  model.graph = [mixtral](const Workload& workload) { return build_graph(mixtral, workload); };
  exported["architectures"] = Json::array({"MixtralForCausalLM"});
  return model;
}

}  // namespace lockstep
