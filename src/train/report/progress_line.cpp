#include "train/report/progress_line.hpp"

#include <algorithm>
#include <iterator>

#include "base/text.hpp"

namespace lockstep {
namespace {

constexpr int64_t shortest_bar = 8;
constexpr int64_t longest_bar = 30;

// The strings from format_count and format_duration are short enough to need no heap.

void add_step(ProgressLine& line, const Progress& progress) {
  fmt::format_to(std::back_inserter(line), "step {:>{}}/{}", progress.metrics.step,
                 fmt::formatted_size("{}", progress.total_steps), progress.total_steps);
}

/// Stops before the first figure that would take the line past `columns`.
void add_figures(ProgressLine& line, const Progress& progress, size_t columns) {
  const auto add = [&]<class Figure>(fmt::format_string<const Figure&> format, const Figure& figure) {
    const size_t before = line.size();
    fmt::format_to(std::back_inserter(line), format, figure);
    if (line.size() > columns) line.resize(before);
    return line.size() > before;
  };
  const StepMetrics& metrics = progress.metrics;
  if (!add("  loss {:.4f}", metrics.loss)) return;
  if (!add("  {} tokens/s", format_count(metrics.tokens_per_s))) return;
  if (!add("  MFU {:.0f}%", 100 * metrics.mfu)) return;
  if (metrics.step < progress.total_steps) add("  {} left", format_duration(progress.seconds_left));
}

}  // namespace

ProgressLine plain_progress_line(const Progress& progress) {
  ProgressLine line;
  add_step(line, progress);
  add_figures(line, progress, SIZE_MAX);
  if (const auto loss = progress.metrics.validation_loss) {
    fmt::format_to(std::back_inserter(line), "  validation loss {:.4f}", *loss);
  }
  return line;
}

ProgressLine live_progress_line(const Progress& progress, int columns) {
  // The room of the figures at their usual widest, so that the bar keeps its length as they change.
  constexpr int64_t figure_columns = 54;
  const auto width = static_cast<size_t>(columns);
  ProgressLine line;
  add_step(line, progress);
  line.resize(std::min(line.size(), width));

  size_t extra_bytes = 0;  // The bar's characters take three bytes for their one column.
  const int64_t bar = std::min(longest_bar, columns - static_cast<int64_t>(line.size()) - 1 - figure_columns);
  if (bar >= shortest_bar) {
    const int64_t filled = bar * progress.metrics.step / progress.total_steps;
    line.push_back(' ');
    for (int64_t i = 0; i < bar; ++i) line.append(std::string_view(i < filled ? "█" : "░"));
    extra_bytes = 2 * static_cast<size_t>(bar);
  }
  add_figures(line, progress, width + extra_bytes);
  return line;
}

}  // namespace lockstep
