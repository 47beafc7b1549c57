#pragma once

#include <string>

#include "checkpoint/checkpoint.hpp"
#include "train/settings/recipe.hpp"

namespace lockstep {

/// Where the model that a run began with came from.
struct Origin {
  std::string path;
  std::string weights_fingerprint;  ///< Empty for random weights.
};

/// What a checkpoint holds for the trainer, besides tensors.
struct RunState {
  int64_t step = 0;
  int64_t next_sample = 0;  ///< The first one after the batch that `step` read.
  int64_t total_tokens = 0;
  int64_t seq_len = 0;
  DType precision = DType::fp32;
  Origin origin{};
  Recipe recipe{};
};

std::string to_json(const RunState& state);
RunState run_state_of(const Checkpoint& checkpoint);

}  // namespace lockstep
