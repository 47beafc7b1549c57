#include "plan/report/text.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "base/text.hpp"

namespace lockstep::plan {
namespace {

constexpr int bar_width = 40;

std::string bar_line(std::string_view name, const std::string& amount, double share,
                     std::string_view remark = "") {
  constexpr std::array<std::string_view, 8> eighths{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto length = static_cast<size_t>(std::lround(std::min(share, 1.0) * bar_width * 8));
  std::string bar;
  for (size_t full = 0; full < length / 8; ++full) bar += "█";
  bar += eighths[length % 8];
  std::string line = fmt::format("  {:<17}{:>10} {:>5.1f}%  {}{}{}", name, amount, 100 * share, bar,
                                 bar.empty() ? "" : "  ", remark);
  return line.erase(line.find_last_not_of(' ') + 1) + "\n";
}

std::string heading_of(const Plan& plan) {
  const Cluster& cluster = plan.cluster;
  const Accelerator& accelerator = cluster.accelerator;
  std::string text = fmt::format(
      "model    {} with {} parameters, in {}\ncluster  {}", plan.model_type, format_count(plan.parameters),
      name_of(cluster.dtype),
      accelerator.is_processor() ? fmt::format("{} on {}", counted(cluster.devices, "rank"), accelerator.name)
                                 : fmt::format("{} x {}", cluster.devices, accelerator.name));
  if (cluster.network.torus) {
    text += fmt::format(", in tori of {}", fmt::join(cluster.network.torus->sides, " x "));
  } else if (cluster.devices > cluster.per_node) {
    text += fmt::format(", {} in a node, {:g} Gbit/s each", cluster.per_node,
                        plan.settings.cluster.network_gbit.value_or(accelerator.network.bytes_per_s * 8e-9));
  }
  if (!plan.settings.cluster.accelerator && accelerator.sources.empty())
    text += ", at typical rates: lockstep doctor measures its own";
  return text + fmt::format("\nbatch    {} x {} tokens\n", plan.settings.train.global_batch,
                            plan.settings.data.seq_len);
}

std::string memory_part(const Plan& plan) {
  const auto device = static_cast<double>(plan.cluster.memory_bytes);
  const double whole = std::max(device, static_cast<double>(plan.peak_bytes()));
  std::string text =
      fmt::format("\nmemory   {} of {}{}: it {}\n", format_bytes(plan.peak_bytes()), format_bytes(device),
                  plan.settings.parallel.pp > 1 ? fmt::format(", on pipeline rank {}", plan.fullest) : "",
                  plan.fits() ? "fits" : "DOES NOT FIT");
  for (size_t content = 0; content < content_count; ++content)
    text += bar_line(content_names[content], format_bytes(plan.memory[content]),
                     static_cast<double>(plan.memory[content]) / whole);
  const auto line = [&](std::string_view name, int64_t bytes) {
    return bar_line(name, format_bytes(bytes), static_cast<double>(bytes) / whole);
  };
  if (plan.snapshot_on_device() > 0) text += line("snapshot", plan.snapshot_bytes);
  text += line("libraries", plan.cluster.reserved_bytes);
  if (plan.snapshot_bytes > plan.snapshot_on_device())
    text += fmt::format("  and {} of the host's memory, for a checkpoint's snapshot\n",
                        format_bytes(plan.snapshot_bytes));
  return text;
}

std::string traffic_remark(const Plan& plan, Activity activity) {
  const auto axis = std::ranges::find(plan.axes, name_of(activity), &AxisPlace::name);
  return fmt::format("exposed, of {} for {}{}", format_duration(plan.accounts.transfer_s[activity]),
                     format_bytes(plan.sent_by_activity[activity]),
                     axis == plan.axes.end() ? "" : fmt::format(" ({})", axis->link));
}

std::string time_part(const Plan& plan) {
  std::string text = fmt::format("\nstep     {}: {} tokens/s, MFU {:.1f}%\n", format_duration(plan.step_s),
                                 format_count(plan.tokens_per_s()), 100 * plan.mfu);
  for (const Activity activity : activities) {
    if (plan.accounts.spent_s[activity] + plan.accounts.transfer_s[activity] == 0) continue;
    text += bar_line(words_for(activity), format_duration(plan.accounts.spent_s[activity]),
                     plan.share_of(activity), is_traffic(activity) ? traffic_remark(plan, activity) : "");
  }
  return text;
}

std::string time_and_cost(const Plan& plan, double seconds) {
  const double cost = plan.cost_of(seconds);
  const std::string time =
      seconds < 86400 ? format_duration(seconds) : fmt::format("{:.3g} days", seconds / 86400);
  return cost > 0 ? fmt::format("{}, at a cost of {}", time,
                                cost < 1000 ? fmt::format("{:.2f}", cost) : format_count(cost))
                  : time;
}

std::string run_part(const Plan& plan) {
  std::string text =
      plan.run_s
          ? fmt::format("\nrun      {} steps: {}\n", *plan.steps, time_and_cost(plan, *plan.run_s))
          : "\nrun      its length is in epochs: give train.steps or train.tokens for its days and cost\n";
  if (!plan.reliability) return text;
  const auto& [hazard, checkpoint_every, goodput] = *plan.reliability;
  text += fmt::format(
      "failures one every {}; a checkpoint stalls training for {} and is written in {}\n         "
      "checkpoint.every = {} is best, for a goodput "
      "of {:.1f}%",
      format_duration(1 / hazard.failures_per_s), format_duration(hazard.stall_s),
      format_duration(hazard.checkpoint_s), checkpoint_every, 100 * goodput);
  return text + (plan.run_s && goodput > 0 ? fmt::format(": {}\n", time_and_cost(plan, *plan.run_s / goodput))
                                           : "\n");
}

std::string_view relief_for(Activity bottleneck) {
  switch (bottleneck) {
    case Activity::compute: return "Little else is lost, so more devices or faster ones would gain most.";
    case Activity::recomputation:
      return "With more memory, or more devices to shard over, it could keep more.";
    case Activity::optimizer: return "A larger train.global_batch would spread it over more tokens.";
    case Activity::bubble: return "More micro-batches, from a larger train.global_batch, would shrink it.";
    case Activity::dp: return "A larger train.global_batch or a faster network would hide more of it.";
    default: return "A smaller degree, or faster links for that axis, would shrink it.";
  }
}

std::string advice_part(const Plan& plan) {
  const Activity bottleneck = plan.bottleneck();
  std::string text =
      fmt::format("\nThe bottleneck is {}{}, at {:.0f}% of the step. {}\n",
                  bottleneck == Activity::bubble || bottleneck == Activity::optimizer ? "the " : "",
                  words_for(bottleneck), 100 * plan.share_of(bottleneck), relief_for(bottleneck));
  if (plan.advice.empty())
    return plan.fits() ? text : text + "No nearby layout fits. Try --search, or add devices.\n";
  text += plan.fits() ? "These would be faster:\n" : "These would fit:\n";
  for (const auto& [sets, step_s, peak_bytes] : plan.advice)
    text += fmt::format("  about {:>8} in {:>9}   {}\n", format_duration(step_s), format_bytes(peak_bytes),
                        flags_for(sets));
  return text;
}

std::string tool_part(const Plan& plan) {
  if (!plan.tool_flags) return "";
  std::string text = fmt::format("\nFor {}, on {} ranks:\n{}", plan.tool_flags->tool, plan.cluster.devices,
                                 plan.tool_flags->wrapped());
  for (const std::string& note : plan.tool_flags->notes) text += note + "\n";
  return text + "The figures are those of Lockstep's program for this layout. See docs/other-tools.md.\n";
}

std::string row_of(std::string_view place, const Plan& plan, std::string_view remark) {
  return fmt::format("{:>3} {:>9} {:>5.1f}% {:>10}  {}\n{}", place, format_duration(plan.step_s),
                     100 * plan.mfu, format_bytes(plan.peak_bytes()), describe_layout(plan.settings),
                     remark.empty() ? "" : fmt::format("{:35}{}\n", "", remark));
}

}  // namespace

std::string flags_for(std::span<const std::string> sets) {
  std::vector<std::string> flags;
  for (const std::string& set : sets)
    flags.push_back(
        fmt::format(fmt::runtime(set.find('[') == std::string::npos ? "--set {}" : "--set '{}'"), set));
  return fmt::to_string(fmt::join(flags, " "));
}

std::string why_too_large(const Plan& plan) {
  const auto* const largest = std::ranges::max_element(plan.memory);
  const std::string remedy = plan.advice.empty()
                                 ? "Try --search, or add devices"
                                 : "It should fit with " + flags_for(plan.advice.front().sets);
  return fmt::format("the fullest rank needs {}, and has {}. The largest part is {}, at {}. {}.",
                     format_bytes(plan.peak_bytes()), format_bytes(plan.cluster.memory_bytes),
                     content_names[static_cast<size_t>(largest - plan.memory.begin())],
                     format_bytes(*largest), remedy);
}

std::string report_of(const Plan& plan) {
  return heading_of(plan) + fmt::format("layout   {}\n", describe_layout(plan.settings)) + memory_part(plan) +
         time_part(plan) + run_part(plan) + advice_part(plan) + tool_part(plan);
}

std::string report_of(const Search& search) {
  if (search.layouts.empty()) return fmt::format("Nothing fits: {}\n", search.reason);
  const Plan& best = search.layouts.front();
  std::string text =
      heading_of(best) +
      fmt::format(
          "\n{} layouts were estimated{}, and the best of them planned.\n\n{:>13} {:>6} {:>10}  layout\n",
          format_count(search.estimates), search.is_complete ? "" : " before the search's limit", "step",
          "MFU", "memory");
  for (size_t place = 1; const Plan& plan : search.layouts) {
    const std::string why = place == 1 ? ""
                                       : fmt::format("{:+.1f}%: {}", 100 * (plan.step_s / best.step_s - 1),
                                                     why_slower(plan, best));
    text += row_of(std::to_string(place++), plan, why);
  }
  for (const Plan& plan : search.too_large) text += row_of("-", plan, "faster, but it does not fit");
  std::vector<std::string> sets = changed_keys(search.settings, best.settings);
  return text +
         fmt::format("\nThe best{}\n",
                     sets.empty() ? " is the layout that was given." : ": " + flags_for(sets)) +
         tool_part(best);
}

}  // namespace lockstep::plan
