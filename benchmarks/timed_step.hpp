#pragma once

#include <string>
#include <vector>

#include "compile/schedules/timeline.hpp"

namespace lockstep {

struct Experiment {
  std::string config;             ///< A config.json's text.
  std::vector<std::string> sets;  ///< As for --set.
  /// Each product sleeps until it has taken as long as on a slow device, so that the ranks behave as if each
  /// had a processor of its own, however few there are. The programs, streams and transport are the real
  /// ones.
  bool paced = false;
};

/// One training step, from its start until its last F, B or W has ended on any rank.
struct TimedStep {
  double span_s = 0;
  double whole_s = 0;  ///< With the reductions and the update that follow.
  // Means over the ranks.
  double busy_s = 0;
  double sent_bytes = 0;  ///< In the whole step.
  Schedule schedule{};
  std::vector<StageCost> stage_costs{};  ///< The measured times of one micro-batch.

  /// For each transfer within a layer on rank 0: the compute that runs before anything needs it.
  std::vector<double> beside_s{};

  double idle_s() const { return span_s - busy_s; }
};

/// The second step of a run on random tokens, over links of `bytes_per_s`, or 0 for no delay.
TimedStep time_step(const Experiment& experiment, double bytes_per_s = 0);

}  // namespace lockstep
