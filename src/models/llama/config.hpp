#pragma once

#include "models/config_fields.hpp"
#include "models/llama/llama.hpp"
#include "models/model.hpp"

namespace lockstep {

/// Fills in what is particular to the family, and completes `exported`, which starts as the config itself.
Model read_llama(ConfigFields& fields, Json& exported);

/// What an absent field means. Families that are built like Llama differ in it.
struct LlamaDefaults {
  int64_t ffn = 11008;
  std::optional<int64_t> kv_heads{};  ///< Empty: one for each head.
  double norm_eps = 1e-6;
  double rope_theta = 10000;
  int64_t max_positions = 2048;
};

/// Reads the fields that those families share, and notes them in `model` and `exported`. It leaves out the
/// biases and the window.
Llama read_llama_trunk(ConfigFields& fields, const LlamaDefaults& defaults, Model& model, Json& exported);

}  // namespace lockstep
