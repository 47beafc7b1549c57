#pragma once

#include <cstdint>
#include <span>

#include "train/settings/settings.hpp"

namespace lockstep {

/// Refuses a global batch that `dp` ranks cannot share in whole micro-batches.
void check_batch(const Settings& settings, int64_t dp);

/// The length of the run. `train.tokens` and `train.epochs` are rounded up to whole steps.
int64_t total_steps(const Settings& settings, int64_t samples_per_epoch);

/// The batch, counted from 0, that `step`, counted from 1, reads. Its first sample is that times the
/// global batch.
int64_t batch_of_step(int64_t step, std::span<const StepRange> skip_steps);

}  // namespace lockstep
