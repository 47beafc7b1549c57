#include "train/run_state.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"

namespace lockstep {

std::string to_json(const RunState& state) {
  const Json json{{"next_sample", state.next_sample},
                  {"total_tokens", state.total_tokens},
                  {"seq_len", state.seq_len},
                  {"precision", name_of(state.precision)},
                  {"origin", {{"path", state.origin.path}, {"weights", state.origin.weights_fingerprint}}},
                  {"recipe", Json::parse(recipe_to_json(state.recipe))}};
  // A path need not be UTF-8.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

RunState run_state_of(const Checkpoint& checkpoint) {
  const std::string place = checkpoint.path().string();
  const Json json = parse_json(checkpoint.run_state(), place);
  try {
    return {.step = checkpoint.step(),
            .next_sample = json.at("next_sample"),
            .total_tokens = json.at("total_tokens"),
            .seq_len = json.at("seq_len"),
            .precision = json.at("precision") == name_of(DType::bf16) ? DType::bf16 : DType::fp32,
            .origin = {json.at("origin").at("path"), json.at("origin").at("weights")},
            .recipe = recipe_from_json(json.at("recipe").dump(), place)};
  } catch (const Json::exception& error) {
    refuse("{}: its training state is incomplete ({}). Its weights can still be a model.source.", place,
           error.what());
  }
}

}  // namespace lockstep
