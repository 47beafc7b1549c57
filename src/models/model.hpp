#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "models/decoder.hpp"

namespace lockstep {

/// A parameter, or a stretch of one, as Hugging Face stores it: the same elements in the same order, under
/// another name. The tensors of one parameter tile it.
struct HubTensor {
  std::string parameter;
  std::string name;
  std::vector<int64_t> shape;
  std::string tied_name{};  ///< Another name under which a file may hold the same tensor.
  int64_t first = 0;        ///< The element of `parameter` at which this tensor starts.

  int64_t elements() const;
};

/// A model's architecture, without weights.
struct Model {
  std::string type;  ///< config.json's `model_type`.
  int64_t vocab_size = 0;
  int64_t max_positions = 0;
  std::vector<int64_t> end_tokens;  ///< config.json's `eos_token_id`; empty if it has none.
  std::function<Graph(const Workload&)> graph;
  std::vector<HubTensor> hub_tensors;  ///< At least one for each parameter.
  /// A config.json that transformers 4 and 5 both read as this model, and so does read_model.
  std::string config_json;
  /// The fields that decide what the model computes, with defaults filled in, as (name, JSON text). Two
  /// spellings of one model give equal lists. It is never stored: a checkpoint keeps `config_json`, from
  /// which a later release derives its own list, new fields and their defaults included.
  std::vector<std::pair<std::string, std::string>> identity;
};

/// Reads a config.json's text. `overrides` is a JSON object whose fields replace the file's, or is empty.
/// Refuses what Lockstep cannot compute exactly as transformers does, naming `origin` and the field.
Model read_model(std::string_view config_json, std::string_view origin, std::string_view overrides = {});

}  // namespace lockstep
