#pragma once

#include <cstdint>

#include "train/settings/settings.hpp"

namespace lockstep {

/// The learning rate: a linear rise that reaches `lr` at step `warmup_steps`, then a decay that reaches
/// `min_lr` at the last step. A run that is no longer than its warm-up ends inside it.
class RateSchedule {
 public:
  RateSchedule(const OptimizerSettings& optimizer, int64_t total_steps);

  /// Steps count from 1.
  double rate(int64_t step) const;

  int64_t warmup_steps() const { return warmup_steps_; }
  /// How many steps, at the end of the run, have a falling rate.
  int64_t decay_steps() const { return decay_steps_; }
  double min_lr() const { return min_lr_; }

 private:
  bool cosine_;
  int64_t total_steps_;
  double lr_;
  int64_t warmup_steps_ = 0;
  int64_t decay_steps_ = 0;
  double min_lr_ = 0;
};

}  // namespace lockstep
