#pragma once

#include <atomic>
#include <optional>

#include "train/launcher.hpp"
#include "train/report/console.hpp"
#include "train/settings/settings.hpp"

namespace lockstep {

struct TrainOutcome {
  int64_t step = 0;  ///< The run has a checkpoint of it.
  int64_t total_steps = 0;
  bool interrupted = false;
  std::optional<StepMetrics> last{};  ///< Empty if there was nothing to do.
};

/// Starts or continues the run in `settings.output.dir`. Once `stop` is set, it saves and returns at the
/// end of the step.
TrainOutcome train(const Settings& settings, const Launcher& launcher, Console& console,
                   const std::atomic<bool>& stop);

}  // namespace lockstep
