#include "train/settings/steps.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace lockstep {
namespace {

constexpr int64_t default_steps = 1000;

int64_t steps_within_limit(double steps, std::string_view key) {
  if (steps > static_cast<double>(step_limit)) {
    refuse("{} comes to {:.0f} steps, and the limit is {}. Lower it, or raise train.global_batch.", key,
           steps, step_limit);
  }
  return static_cast<int64_t>(steps);
}

}  // namespace

void check_batch(const Settings& settings, int64_t dp) {
  const int64_t global = settings.train.global_batch;
  const int64_t micro = settings.train.micro_batch;
  const int64_t unit = micro * dp;
  if (global % unit == 0) return;

  const int64_t below = global / unit * unit;
  std::string remedy = below > 0 ? fmt::format("{} or {}", below, below + unit) : std::to_string(unit);
  if (global % dp == 0) {
    int64_t smaller = micro;
    while (global / dp % smaller != 0) --smaller;
    remedy += fmt::format(", or train.micro_batch to {}", smaller);
  }
  refuse(
      "train.global_batch = {} does not divide by train.micro_batch x parallel.dp = {} x {} = {}. "
      "Set train.global_batch to {}.",
      global, micro, dp, unit, remedy);
}

int64_t total_steps(const Settings& settings, int64_t samples_per_epoch) {
  const TrainSettings& train = settings.train;
  if (train.tokens) {
    const int64_t steps = (*train.tokens - 1) / (train.global_batch * settings.data.seq_len) + 1;
    return steps_within_limit(static_cast<double>(steps), "train.tokens");
  }
  if (train.epochs) {
    const double steps =
        *train.epochs * static_cast<double>(samples_per_epoch) / static_cast<double>(train.global_batch);
    // In binary, 1.1 epochs of 100 steps are a little over 110, which must not be rounded up.
    return steps_within_limit(std::max(1.0, std::ceil(steps * (1 - 1e-14))), "train.epochs");
  }
  return train.steps.value_or(default_steps);
}

int64_t batch_of_step(int64_t step, std::span<const StepRange> skip_steps) {
  int64_t batch = step - 1;
  for (const StepRange& range : skip_steps) {
    if (range.first <= step) batch += range.last - range.first + 1;
  }
  return batch;
}

}  // namespace lockstep
