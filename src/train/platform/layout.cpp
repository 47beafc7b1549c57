#include "train/platform/layout.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/error.hpp"
#include "compile/lower/section_costs.hpp"
#include "compile/schedules/stages.hpp"

namespace lockstep {
namespace {

constexpr int64_t rank_limit = int64_t{1} << 20;

/// "2 or 4": the nearest numbers on either side of `given`, from 1 to `most`, that work.
std::string nearest_that_work(int64_t given, int64_t most, const std::function<bool(int64_t)>& works) {
  std::vector<int64_t> found;
  int64_t below = std::min(given - 1, most);
  while (below > 0 && !works(below)) --below;
  if (below > 0) found.push_back(below);
  int64_t above = given + 1;
  while (above <= most && !works(above)) ++above;
  if (above <= most) found.push_back(above);
  return fmt::to_string(fmt::join(found, " or "));
}

int64_t data_degree(const ParallelSettings& parallel, std::optional<int64_t> launched) {
  const int64_t copy = parallel.ranks_per_copy();
  const std::string factors =
      fmt::format("parallel.tp x cp x pp = {} x {} x {} = {}", parallel.tp, parallel.cp, parallel.pp, copy);
  if (launched && *launched % copy != 0) {
    const int64_t below = *launched / copy * copy;
    refuse("the launcher started {} ranks, which does not divide by {}. Start {}{}, or change the degrees.",
           *launched, factors, below > 0 ? fmt::format("{} or ", below) : "", below + copy);
  }
  const int64_t dp = parallel.dp.value_or(launched.value_or(copy) / copy);
  if (launched && dp * copy != launched) {
    refuse(
        "parallel.dp = {0}{1} makes {2} ranks, and the launcher started {3}. Start {2}, or leave parallel.dp "
        "out to use all {3}.",
        dp, copy > 1 ? ", with " + factors + "," : "", dp * copy, *launched);
  }
  if (dp * copy > rank_limit)
    refuse("parallel.dp = {} and {} make {} ranks, and the limit is {}. Lower one of them.", dp, factors,
           dp * copy, rank_limit);
  return dp;
}

void check_heads(int64_t tp, const Graph& graph) {
  const int64_t kv_heads = graph.size_of(Dim::kv_heads).value_or(1);
  const int64_t heads = kv_heads * graph.size_of(Dim::q_per_kv).value_or(1);
  const auto works = [&](int64_t ranks) {
    return heads % ranks == 0 && (kv_heads % ranks == 0 || ranks % kv_heads == 0);
  };
  if (works(tp)) return;
  const std::string nearest = nearest_that_work(tp, heads, works);
  if (heads % tp != 0)
    refuse("parallel.tp = {} does not divide the model's {} query heads. Set it to {}.", tp, heads, nearest);
  refuse(
      "parallel.tp = {} and the model's {} key-value heads do not divide one by the other, so a rank would "
      "need a part of a head. Set it to {}.",
      tp, kv_heads, nearest);
}

void check_experts(int64_t ep, const Mesh& mesh, const Graph& graph) {
  if (ep == 1) return;
  const int64_t experts = graph.size_of(Dim::expert).value_or(0);
  if (experts == 0)
    refuse("parallel.ep = {} divides a model's experts, and this one has none. Set it to 1.", ep);

  const int64_t holders = mesh.tokens().size;
  const auto works = [&](int64_t ranks) { return experts % ranks == 0 && holders % ranks == 0; };
  if (works(ep)) return;
  const std::string nearest = nearest_that_work(ep, experts, works);
  if (experts % ep != 0)
    refuse("parallel.ep = {} does not divide the model's {} experts. Set it to {}.", ep, experts, nearest);
  const int64_t cp = mesh.along(Axis::cp).size;
  refuse(
      "parallel.ep = {} does not divide parallel.dp x cp = {} x {} = {}, the ranks that it is taken from. "
      "Set it to {}, or parallel.dp to {}.",
      ep, holders / cp, cp, holders, nearest, round_up(holders / cp, ep / std::gcd(ep, cp)));
}

void check_sequence(const Settings& settings) {
  const ParallelSettings& parallel = settings.parallel;
  const int64_t seq_len = settings.data.seq_len;
  const int64_t parts = parallel.cp * (parallel.sp ? parallel.tp : 1);
  if (seq_len >= parts) return;
  const int64_t per_context = parts / parallel.cp;
  std::string remedy = "parallel.sp to false";
  if (seq_len >= per_context) remedy = fmt::format("parallel.cp to {} or less", seq_len / per_context);
  if (seq_len < per_context && seq_len < parallel.cp)
    remedy += fmt::format(" and parallel.cp to {} or less", seq_len);
  refuse(
      "data.seq_len = {} is too short to split over parallel.cp{} = {} ranks{}. Set {}, or data.seq_len to "
      "at least {}.",
      seq_len, per_context > 1 ? fmt::format(" x tp = {} x {}", parallel.cp, per_context) : "", parts,
      per_context > 1 ? ", as parallel.sp does" : "", remedy, parts);
}

[[noreturn]] void refuse_too_many_stages(const PipelineShape& shape, int64_t sections) {
  const int64_t each = stage_count(shape) / shape.ranks;
  const bool fewer_each = shape.kind == ScheduleKind::interleaved && shape.ranks <= sections;
  const auto works = [&](int64_t ranks) {
    const PipelineShape smaller{shape.kind, ranks, shape.stages_per_rank};
    return stage_count(smaller) <= sections && !objection_to(smaller, 2);
  };
  refuse(
      "parallel.pp = {} with \"{}\" makes {} x {} = {} stages, and the model has only {} layers, an "
      "embedding and a head to fill them. Set parallel.pp to {}{}.",
      shape.ranks, name_of(shape.kind), shape.ranks, each, stage_count(shape), sections - 2,
      nearest_that_work(shape.ranks, shape.ranks, works),
      fewer_each ? fmt::format(", or parallel.stages_per_rank to {}", sections / shape.ranks) : "");
}

}  // namespace

Mesh mesh_of(const ParallelSettings& parallel, std::optional<int64_t> launched) {
  const int64_t dp = data_degree(parallel, launched);
  const int64_t holders = dp * parallel.cp;
  if (const int64_t group = parallel.zero_group; group > 0 && holders % group != 0) {
    refuse(
        "parallel.zero_group = {} does not divide the {} data-parallel ranks{}. Use 0 for all of them, or "
        "one of {}.",
        group, holders, parallel.cp > 1 ? " (parallel.dp x cp)" : "", fmt::join(divisors_of(holders), ", "));
  }
  const std::array<Mesh::Degree, axis_count> by_name{
      {{Axis::tp, parallel.tp}, {Axis::cp, parallel.cp}, {Axis::pp, parallel.pp}, {Axis::dp, dp}}};
  std::vector<Mesh::Degree> degrees(axis_count);
  std::ranges::transform(parallel.order, degrees.begin(),
                         [&](ParallelSettings::Axis axis) { return by_name.at(static_cast<size_t>(axis)); });
  return Mesh(degrees);
}

void check_splitting(const Settings& settings, const Mesh& mesh, const Graph& graph) {
  check_heads(settings.parallel.tp, graph);
  check_experts(settings.parallel.ep, mesh, graph);
  check_sequence(settings);
}

Zero zero_of(const ParallelSettings& parallel) {
  return {static_cast<int>(parallel.zero), parallel.zero_group, parallel.keep_weights,
          parallel.keep_gradients};
}

PipelineShape pipeline_of(const ParallelSettings& parallel) {
  // With nothing to interleave, its longer warm-up would only take memory.
  const bool plain = parallel.schedule == ScheduleKind::interleaved && parallel.stages_per_rank == 1;
  return {plain ? ScheduleKind::one_f_one_b : parallel.schedule, parallel.pp, parallel.stages_per_rank};
}

std::vector<Range> stages_of(const ParallelSettings& parallel, const Graph& graph) {
  const PipelineShape shape = pipeline_of(parallel);
  const int64_t sections = std::ssize(graph.sections);
  if (stage_count(shape) > sections) refuse_too_many_stages(shape, sections);
  const std::vector<int64_t>& layers = parallel.stage_layers;
  std::vector<Range> stages = balanced_stages(section_costs(graph), shape);
  if (layers.empty()) return stages;

  const bool has_gap = layers.size() > 2 && std::count(layers.begin() + 1, layers.end() - 1, 0) > 0;
  if (layers.size() != stages.size() || std::reduce(layers.begin(), layers.end()) != sections - 2 ||
      has_gap) {
    refuse(
        "parallel.stage_layers is [{}], but it must have a number for each of the {} stages, which come to "
        "the model's {} layers, and only the first and the last may be 0. Without it the stages have [{}].",
        fmt::join(layers, ", "), stages.size(), sections - 2, fmt::join(layers_in(stages), ", "));
  }
  for (size_t i = 0; i < stages.size(); ++i) {
    stages[i].begin = i == 0 ? 0 : stages[i - 1].end;
    stages[i].end = stages[i].begin + layers[i] + (i == 0 ? 1 : 0);
  }
  stages.back().end = sections;
  return stages;
}

std::vector<int64_t> layers_in(std::span<const Range> stages) {
  std::vector<int64_t> layers(stages.size());
  std::ranges::transform(stages, layers.begin(),
                         [&](Range stage) { return intersect(stage, {1, stages.back().end - 1}).size(); });
  return layers;
}

void check_schedule(const Settings& settings, int64_t micro_batches) {
  const PipelineShape shape = pipeline_of(settings.parallel);
  const std::optional<std::string> objection = objection_to(shape, micro_batches);
  if (!objection) return;
  const auto works = [&](int64_t ranks) {
    return !objection_to({shape.kind, ranks, shape.stages_per_rank}, micro_batches);
  };
  const std::string remedy =
      objection_to(shape, micro_batches + 1)
          ? "parallel.pp to " + nearest_that_work(shape.ranks, shape.ranks + 1, works)
          : fmt::format("train.global_batch to {}",
                        settings.train.global_batch / micro_batches * (micro_batches + 1));
  refuse("parallel.schedule: {} Set {}, or parallel.schedule to \"{}\".", *objection, remedy,
         name_of(ScheduleKind::one_f_one_b));
}

}  // namespace lockstep
