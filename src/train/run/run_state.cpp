#include "train/run/run_state.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"

namespace lockstep {

std::string to_json(const RunState& state) {
  const Json json{{"next_sample", state.next_sample},
                  {"total_tokens", state.total_tokens},
                  {"seq_len", state.seq_len},
                  {"precision", name_of(state.precision)},
                  {"on_gpus", state.on_gpus},
                  {"origin",
                   {{"path", state.origin.path},
                    {"weights", state.origin.weights_fingerprint},
                    {"tokenizer", state.origin.tokenizer}}},
                  {"tokens_read", state.tokens_read},
                  {"first_step", state.first_step ? Json(*state.first_step) : Json()},
                  {"recent_norms", state.gradients.norms},
                  {"recent_skips", state.gradients.skips},
                  {"recipe", Json::parse(recipe_to_json(state.recipe))}};
  return json_text(json);
}

RunState run_state_of(const Checkpoint& checkpoint) {
  const std::string place = checkpoint.path().string();
  const Json json = parse_json(checkpoint.run_state(), place);
  try {
    RunState state{.step = checkpoint.step(),
                   .next_sample = json.at("next_sample"),
                   .total_tokens = json.at("total_tokens"),
                   .seq_len = json.at("seq_len"),
                   .precision = json.at("precision") == name_of(DType::bf16) ? DType::bf16 : DType::fp32,
                   .origin = {json.at("origin").at("path"), json.at("origin").at("weights"),
                              json.at("origin").value("tokenizer", "")},
                   .recipe = recipe_from_json(json.at("recipe").dump(), place)};
    // Older releases stored none of these, and had one corpus.
    state.on_gpus = json.value("on_gpus", false);
    state.gradients = {json.value("recent_norms", std::vector<double>{}),
                       json.value("recent_skips", std::vector<int64_t>{})};
    if (const Json first_step = json.value("first_step", Json()); !first_step.is_null())
      state.first_step = first_step.get<int64_t>();
    if (json.contains("tokens_read")) {
      json.at("tokens_read").get_to(state.tokens_read);
    } else {
      state.tokens_read[json.at("recipe").at("keys").at("data.train").get<std::string>()] =
          state.next_sample * state.seq_len;
    }
    return state;
  } catch (const Json::exception& error) {
    refuse("{}: its training state is incomplete ({}). Its weights can still be a model.source.", place,
           error.what());
  }
}

}  // namespace lockstep
