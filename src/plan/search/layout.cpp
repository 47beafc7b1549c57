#include "plan/search/layout.hpp"

#include <fmt/ranges.h>

#include "train/settings/keys.hpp"

namespace lockstep::plan {
namespace {

std::string describe_zero(const ParallelSettings& parallel) {
  std::string text = fmt::format("ZeRO-{}", parallel.zero);
  if (parallel.zero_group > 0 && parallel.zero_group < parallel.dp.value() * parallel.cp)
    text += fmt::format(" in groups of {}", parallel.zero_group);
  std::vector<std::string_view> kept;
  if (parallel.keep_weights && parallel.zero == 3) kept.emplace_back("weights");
  if (parallel.keep_gradients && parallel.zero >= 2) kept.emplace_back("gradients");
  return kept.empty() ? text : fmt::format("{} keeping {}", text, fmt::join(kept, " and "));
}

}  // namespace

void Layout::write_to(Settings& settings) const {
  settings.parallel = parallel;
  settings.train.micro_batch = micro_batch;
  settings.train.recompute = recompute;
}

Json layout_keys(const Settings& settings) {
  Json keys = Json::object();
  for (const run_file::Key& key : run_file::keys()) {
    if (key.name.starts_with("parallel.") || key.name == "train.micro_batch" || key.name == "train.recompute")
      keys[std::string(key.name)] = key.show(settings);
  }
  return keys;
}

std::vector<std::string> changed_keys(const Settings& from, const Settings& to) {
  const Json before = layout_keys(from);
  const Json after = layout_keys(to);
  std::vector<std::string> sets;
  for (const auto& [key, value] : after.items()) {
    if (value == before.at(key) ||
        (key == "parallel.dp" && !from.given.contains(key) && from.given.contains("cluster.devices")))
      continue;
    sets.push_back(fmt::format("{}={}", key, value.is_string() ? value.get<std::string>() : value.dump()));
  }
  // A default batch follows the layout, so it must be spelt out to stay what it is.
  const TrainSettings& train = to.train;
  if (!from.given.contains("train.global_batch") &&
      train.global_batch !=
          round_up(TrainSettings().global_batch, train.micro_batch * to.parallel.dp.value()))
    sets.push_back(fmt::format("train.global_batch={}", train.global_batch));
  return sets;
}

std::string describe_layout(const Settings& settings) {
  const ParallelSettings& parallel = settings.parallel;
  std::vector<std::string> parts;
  for (const ParallelSettings::Axis axis : parallel.order) {
    const auto index = static_cast<size_t>(axis);
    if (parallel.degree(axis) == 1) continue;
    std::string& part = parts.emplace_back(
        fmt::format("{} {}", ParallelSettings::axis_names.at(index), parallel.degree(axis)));
    if (axis == ParallelSettings::Axis::tp && parallel.sp) part += " with sp";
    if (axis != ParallelSettings::Axis::pp) continue;
    part += fmt::format(
        " ({}{}{})", name_of(parallel.schedule),
        parallel.schedule == ScheduleKind::interleaved ? fmt::format(" x {}", parallel.stages_per_rank) : "",
        parallel.stage_layers.empty() ? "" : ", own split");
  }
  if (parallel.ep > 1) parts.push_back(fmt::format("ep {}", parallel.ep));
  if (parallel.zero > 0 && parallel.dp.value() * parallel.cp > 1) parts.push_back(describe_zero(parallel));
  parts.push_back(fmt::format("micro-batch {}", settings.train.micro_batch));
  if (settings.train.recompute != TrainSettings::Recompute::none)
    parts.emplace_back(settings.train.recompute == TrainSettings::Recompute::full
                           ? "full recomputation"
                           : "selective recomputation");
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace lockstep::plan
