#include "launch/goodput.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/folders.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace lockstep::launch {

StepTimes read_step_times(const Path& run_dir, int64_t step) {
  StepTimes times;
  const Path path = run_dir / "metrics.jsonl";
  if (!is_present(path)) return times;
  const MappedFile file(path);
  for (std::string_view text = file.text(); !text.empty();) {
    const size_t start = text.rfind('\n') + 1;  // 0 if there is none.
    const Json line = Json::parse(text.substr(start), nullptr, false);
    text = text.substr(0, std::max<size_t>(start, 1) - 1);
    if (!line.is_object() || !line.value("step", Json()).is_number_integer()) continue;
    if (line["step"] <= step) break;
    if (line.value("step_s", Json()).is_number()) times.emplace(line["step"], line["step_s"]);
  }
  return times;
}

std::string describe(const Goodput& goodput) {
  std::string text =
      fmt::format("goodput {:.1f}%: {} took {} of {}; {}", 100 * goodput.useful_s / goodput.wall_s,
                  counted(goodput.steps, "step"), format_duration(goodput.useful_s),
                  format_duration(goodput.wall_s), counted(goodput.restarts, "restart"));
  if (goodput.restarts == 0) return text;
  return text + fmt::format(", {} done twice, {} lost ({} in undone steps, {} standing still)",
                            counted(goodput.steps_repeated, "step"),
                            format_duration(goodput.discarded_s + goodput.stopped_s),
                            format_duration(goodput.discarded_s), format_duration(goodput.stopped_s));
}

void Ledger::add_attempt(StepTimes found, std::optional<Stint> stint) {
  ++attempts_;
  std::optional<double> first_step_s;
  for (const auto& [step, step_s] : found) {
    // An attempt that fails early leaves the lines of the one before. No step takes the very same time twice.
    if (const auto old = found_.find(step); old != found_.end() && old->second == step_s) continue;
    if (!first_step_s) first_step_s = step_s;
    if (const auto [entry, is_new] = taken_.try_emplace(step, step_s); !is_new) {
      ++losses_.steps_repeated;
      losses_.discarded_s += std::exchange(entry->second, step_s);
    }
  }
  found_ = std::move(found);
  if (!stint || !first_step_s) return;
  if (last_step_s_) losses_.stopped_s += std::max(0.0, stint->first_s - *first_step_s - *last_step_s_);
  last_step_s_ = stint->last_s;
}

Goodput Ledger::goodput(int64_t saved_step, double wall_s) const {
  Goodput goodput = losses_;
  goodput.wall_s = wall_s;
  goodput.restarts = std::max<int64_t>(0, attempts_ - 1);
  for (const auto& [step, step_s] : taken_) {
    goodput.steps += step <= saved_step ? 1 : 0;
    (step <= saved_step ? goodput.useful_s : goodput.discarded_s) += step_s;
  }
  return goodput;
}

}  // namespace lockstep::launch
