#pragma once

#include <fmt/format.h>

#include <cstdint>

#include "train/report/metrics.hpp"

namespace lockstep {

struct Progress {
  StepMetrics metrics;
  int64_t total_steps = 0;
  double seconds_left = 0;
};

/// Large enough to stay on the stack.
using ProgressLine = fmt::basic_memory_buffer<char, 1024>;

/// Every figure, in ASCII, for a log.
ProgressLine plain_progress_line(const Progress& progress);
/// Fits in `columns`, leaving out first the bar and then figures from the right.
ProgressLine live_progress_line(const Progress& progress, int columns);

}  // namespace lockstep
