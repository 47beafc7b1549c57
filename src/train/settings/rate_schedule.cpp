#include "train/settings/rate_schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep {

RateSchedule::RateSchedule(const OptimizerSettings& optimizer, int64_t total_steps)
    : cosine_(optimizer.schedule == OptimizerSettings::Schedule::cosine),
      total_steps_(total_steps),
      lr_(optimizer.lr) {
  if (optimizer.schedule == OptimizerSettings::Schedule::constant) {
    warmup_steps_ = optimizer.warmup_steps.value_or(0);
    min_lr_ = lr_;
    return;
  }
  warmup_steps_ = optimizer.warmup_steps.value_or(total_steps / 100);
  min_lr_ = optimizer.min_lr.value_or(lr_ / 10);
  decay_steps_ = std::max<int64_t>(0, total_steps - warmup_steps_);
  if (optimizer.schedule == OptimizerSettings::Schedule::wsd) {
    const int64_t tenth = std::max<int64_t>(1, total_steps / 10);
    decay_steps_ = std::min(decay_steps_, optimizer.decay_steps.value_or(tenth));
  }
}

double RateSchedule::rate(int64_t step) const {
  if (step < warmup_steps_) return lr_ * static_cast<double>(step) / static_cast<double>(warmup_steps_);
  const int64_t steps_left = std::max<int64_t>(0, total_steps_ - step);
  if (steps_left >= decay_steps_) return lr_;
  const double left = static_cast<double>(steps_left) / static_cast<double>(decay_steps_);
  const double height = cosine_ ? (1 - std::cos(std::numbers::pi * left)) / 2 : left;
  return min_lr_ + (lr_ - min_lr_) * height;
}

}  // namespace lockstep
