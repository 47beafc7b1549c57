#include "cli/schedule.hpp"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "compile/schedules/drawing.hpp"

namespace lockstep::cli {
namespace {

/// Stages times micro-batches. Each such passage takes about 180 bytes.
constexpr int64_t most_passages = int64_t{1} << 21;
constexpr int64_t most_pipeline_ranks = 1024;
constexpr int64_t most_drawn_stages = 64;
constexpr int64_t most_drawn_micro_batches = 128;
/// Drawings are to scale, and the shortest action must hold its label.
constexpr double widest_cost_ratio = 100;
constexpr int64_t grid_columns = 120;

struct ScheduleArguments {
  std::string name;
  int64_t ranks = 4;
  std::optional<int64_t> micro_batches;
  std::optional<int64_t> stages_per_rank;
  std::vector<double> costs;
  std::optional<std::string> svg;
  bool json = false;
};

std::vector<std::string_view> schedule_names() {
  std::vector<std::string_view> names;
  names.reserve(schedule_kinds.size());
  for (const ScheduleKind kind : schedule_kinds) names.push_back(name_of(kind));
  return names;
}

PipelineShape pipeline_shape_of(const ScheduleArguments& arguments) {
  const auto* kind = std::ranges::find(schedule_kinds, to_lower(arguments.name),
                                       [](ScheduleKind candidate) { return name_of(candidate); });
  if (kind == schedule_kinds.end()) {
    refuse("there is no schedule {}. Did you mean {}? The schedules are {}.", quote(arguments.name),
           nearest(arguments.name, schedule_names()), fmt::join(schedule_names(), ", "));
  }
  if (arguments.stages_per_rank && *kind != ScheduleKind::interleaved) {
    refuse("--stages-per-rank is for interleaved; {} fixes its own stages. Leave it out.", name_of(*kind));
  }
  return {*kind, arguments.ranks, arguments.stages_per_rank.value_or(2)};
}

StageCost stage_cost_of(const std::vector<double>& costs) {
  if (costs.empty()) return {};
  const auto is_usable = [](double cost) { return cost >= 1e-9 && cost <= 1e9; };
  if (costs.size() != 3 || !std::ranges::all_of(costs, is_usable) ||
      std::ranges::max(costs) > widest_cost_ratio * std::ranges::min(costs)) {
    refuse(
        "--costs is {}. Give three times, as in 1,1.2,0.8: each from 1e-9 to 1e9, and none over {} times "
        "another.",
        fmt::join(costs, ","), widest_cost_ratio);
  }
  return {costs[0], costs[1], costs[2]};
}

/// The flags that differ least from these and have no objection. Every objection is within a step of one.
std::vector<std::string> nearest_working_flags(const PipelineShape& shape, int64_t micro_batches) {
  std::multimap<int64_t, std::string> by_distance;
  for (int64_t ranks = std::max<int64_t>(2, shape.ranks - 1); ranks <= shape.ranks + 1; ++ranks) {
    for (int64_t count = micro_batches - 1; count <= micro_batches + 1; ++count) {
      if (objection_to({shape.kind, ranks, shape.stages_per_rank}, count)) continue;
      by_distance.emplace(std::abs(ranks - shape.ranks) + std::abs(count - micro_batches),
                          fmt::format("--pp {} --micro-batches {}", ranks, count));
    }
  }
  std::vector<std::string> flags;
  for (const auto& [distance, text] : by_distance) {
    if (distance == by_distance.begin()->first) flags.push_back(text);
  }
  return flags;
}

void require_simulable(const PipelineShape& shape, int64_t micro_batches) {
  if (const std::optional<std::string> objection = objection_to(shape, micro_batches)) {
    refuse("{} The nearest that work: {}; or dualpipe-v as it is.", *objection,
           fmt::join(nearest_working_flags(shape, micro_batches), "; or "));
  }
  const int64_t stages = stage_count(shape);
  if (stages * micro_batches > most_passages) {
    refuse("{} stages x {} micro-batches = {}, and the limit is {}. Use --micro-batches {} or fewer.", stages,
           micro_batches, stages * micro_batches, most_passages, most_passages / stages);
  }
}

/// A path that cannot be opened is the user's to change.
OutputFile picture_file(const Path& path) {
  try {
    return OutputFile(path);
  } catch (const RunError& error) {
    refuse("{}. Give --svg a file in a folder that you can write to.", error.what());
  }
}

Json timed_actions(const Schedule& schedule, const Timeline& timeline) {
  Json ranks = Json::array();
  for (size_t rank = 0; rank < schedule.actions.size(); ++rank) {
    Json& list = ranks.emplace_back(Json::array());
    for (size_t i = 0; i < schedule.actions[rank].size(); ++i) {
      const Action& action = schedule.actions[rank][i];
      list.push_back({{"work", name_of(action.work)},
                      {"stage", action.stage},
                      {"micro_batch", action.micro_batch},
                      {"paired", action.paired},
                      {"start", timeline.actions[rank][i].start},
                      {"end", timeline.actions[rank][i].end}});
    }
  }
  return ranks;
}

void inspect_schedule(const ScheduleArguments& arguments) {
  const PipelineShape shape = pipeline_shape_of(arguments);
  const StageCost cost = stage_cost_of(arguments.costs);
  const int64_t micro_batches = arguments.micro_batches.value_or(2 * shape.ranks);
  require_simulable(shape, micro_batches);
  const int64_t stages = stage_count(shape);
  const bool is_drawn = stages <= most_drawn_stages && micro_batches <= most_drawn_micro_batches;
  const std::string limit = fmt::format("a drawing has at most {} stages and {} micro-batches",
                                        most_drawn_stages, most_drawn_micro_batches);
  if (arguments.svg && !is_drawn) {
    refuse("{}, and this has {} and {}. Use fewer, or leave out --svg.", limit, stages, micro_batches);
  }

  const Schedule schedule = training_schedule(shape, std::vector<Range>(stages), micro_batches);
  const Timeline timeline = simulate(schedule, equal_stage_costs(shape, cost));
  if (arguments.svg) picture_file(*arguments.svg).write(svg_of(shape.kind, schedule, timeline));
  if (arguments.json) {
    const Json result{{"schedule", name_of(shape.kind)},
                      {"pp", shape.ranks},
                      {"stages", stages},
                      {"micro_batches", micro_batches},
                      {"step_time", timeline.step_time},
                      {"idle", timeline.idle()},
                      {"bubble", timeline.bubble},
                      {"peak_activations", timeline.peak_activations},
                      {"actions", is_drawn ? timed_actions(schedule, timeline) : Json()}};
    fmt::print("{}\n", result.dump());
  } else if (is_drawn) {
    fmt::print(
        "{}\nF forward, B input gradients, W weight gradients; then the micro-batch. Dots are idle time.\n",
        grid_of(shape.kind, schedule, timeline, grid_columns));
  } else {
    fmt::print("{}There is no grid: {}.\n", summary_of(shape.kind, schedule, timeline), limit);
  }
}

}  // namespace

void add_inspect_schedule(CLI::App& inspect) {
  const auto arguments = std::make_shared<ScheduleArguments>();
  const CLI::Range count(int64_t{1}, most_pipeline_ranks);
  CLI::App* command = inspect.add_subcommand(
      "schedule", "A pipeline schedule as a grid, with its bubble and peak activations");
  command->footer(
      fmt::format("It needs no model. Stages x micro-batches may be up to {}; it draws up to {} and {}.\n"
                  "Example: lockstep inspect schedule zb-h1 --pp 4 --micro-batches 8 --svg zb-h1.svg",
                  most_passages, most_drawn_stages, most_drawn_micro_batches));
  command->add_option("NAME", arguments->name, "Which schedule")
      ->type_name(fmt::format("{{{}}}", fmt::join(schedule_names(), ",")))
      ->required();
  command->add_option("--pp", arguments->ranks, "Ranks in the pipeline")->capture_default_str()->check(count);
  command->add_option("--micro-batches", arguments->micro_batches, "In a step; default: twice --pp")
      ->check(CLI::Range(int64_t{1}, most_passages));
  command->add_option("--stages-per-rank", arguments->stages_per_rank, "For interleaved; default: 2")
      ->check(count);
  command
      ->add_option("--costs", arguments->costs, "A micro-batch's times in 1/pp of the model; default: 1,1,1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("F,B,W");
  command->add_option("--svg", arguments->svg, "Write a picture too")->type_name("FILE");
  command->add_flag("--json", arguments->json, "Print one object");
  command->callback([arguments] { inspect_schedule(*arguments); });
}

}  // namespace lockstep::cli
