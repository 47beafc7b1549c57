#pragma once

#include <vector>

#include "base/range.hpp"

namespace lockstep {

/// One micro-batch's passage through one stage.
struct Action {
  enum class Work : uint8_t {
    forward,
    backward,              ///< B alone. What W reads stays alive until a `weights` action.
    weights,               ///< W alone.
    backward_and_weights,  ///< Each section's W straight after its B, which frees memory soonest.
  };
  Work work;
  size_t stage;
  int64_t micro_batch;
};

/// The order of a step's work, as plain data.
struct Schedule {
  std::vector<Range> stages;  ///< The sections of each stage.
  int64_t micro_batches = 1;
  std::vector<std::vector<Action>> actions{};  ///< A list for each coordinate of the pipeline axis.
};

/// Gradient accumulation: one stage, and each micro-batch forward and back in turn.
Schedule accumulation_schedule(size_t sections, int64_t micro_batches);
/// One micro-batch, forward only.
Schedule forward_schedule(size_t sections);

}  // namespace lockstep
