#include "compile/schedules/timeline.hpp"

#include <numeric>

#include "base/error.hpp"

namespace lockstep {
namespace {

double duration_of(Action::Work work, const StageCost& cost) {
  switch (work) {
    case Action::Work::forward: return cost.forward;
    case Action::Work::backward: return cost.backward;
    case Action::Work::weights: return cost.weights;
    case Action::Work::backward_and_weights: return cost.backward + cost.weights;
  }
  LOCKSTEP_UNREACHABLE("unknown kind of work");
}

/// Runs each rank until it lacks a result, and again when that result comes.
class Simulation {
 public:
  Simulation(const Schedule& schedule, std::span<const StageCost> by_stage, double transfer_time)
      : schedule_(schedule),
        by_stage_(by_stage),
        transfer_time_(transfer_time),
        results_(2 * schedule.stages.size() * schedule.micro_batches),
        runnable_(schedule.actions.size()) {
    timeline_.actions.resize(schedule.actions.size());
    std::iota(runnable_.begin(), runnable_.end(), 0);
  }

  Timeline run() {
    while (!runnable_.empty()) {
      const size_t rank = runnable_.back();
      runnable_.pop_back();
      timeline_.actions[rank].reserve(schedule_.actions[rank].size());
      while (timeline_.actions[rank].size() < schedule_.actions[rank].size()) {
        if (!run_next(rank)) break;
      }
    }
    for (size_t rank = 0; rank < schedule_.actions.size(); ++rank) measure(rank);
    timeline_.work /= static_cast<double>(schedule_.actions.size());
    timeline_.bubble = std::max(0.0, longest_span_ - timeline_.work);
    return std::move(timeline_);
  }

 private:
  /// The output of an F or a B.
  struct Result {
    double time = -1;
    size_t rank = 0;  ///< That made it.
    int64_t waiting_rank = -1;

    bool is_ready() const { return time >= 0; }
  };

  Result& activation(size_t stage, int64_t micro_batch) {
    return results_[2 * (stage * schedule_.micro_batches + micro_batch)];
  }
  Result& gradient(size_t stage, int64_t micro_batch) {
    return results_[2 * (stage * schedule_.micro_batches + micro_batch) + 1];
  }

  /// Null for the first stage's F. A gradient from the next stage implies that this one's F has run.
  Result* input_of(const Action& action) {
    const auto [work, stage, micro_batch, paired] = action;
    if (work == Action::Work::forward) return stage == 0 ? nullptr : &activation(stage - 1, micro_batch);
    if (work == Action::Work::weights) return &gradient(stage, micro_batch);
    return stage + 1 == by_stage_.size() ? &activation(stage, micro_batch)
                                         : &gradient(stage + 1, micro_batch);
  }

  /// Runs the rank's next action or pair, unless an input is missing.
  bool run_next(size_t rank) {
    std::vector<Interval>& intervals = timeline_.actions[rank];
    const auto rest = std::span(schedule_.actions[rank]).subspan(intervals.size());
    LOCKSTEP_CHECK(!rest[0].paired || rest.size() > 1, "rank {} ends with half a pair", rank);
    const auto unit = rest.first(rest[0].paired ? 2 : 1);
    double start = intervals.empty() ? 0 : intervals.back().end;
    double duration = 0;
    for (const Action& action : unit) {
      duration += duration_of(action.work, by_stage_[action.stage]);
      Result* input = input_of(action);
      if (input == nullptr) continue;
      if (!input->is_ready()) {
        input->waiting_rank = static_cast<int64_t>(rank);
        return false;
      }
      start = std::max(start, input->time + (input->rank == rank ? 0 : transfer_time_));
    }
    timeline_.work += duration;
    for (const Action& action : unit) {
      intervals.push_back({start, start + duration});
      if (action.work != Action::Work::weights) deliver(action, rank, start + duration);
    }
    return true;
  }

  void deliver(const Action& action, size_t rank, double time) {
    Result& output = action.work == Action::Work::forward ? activation(action.stage, action.micro_batch)
                                                          : gradient(action.stage, action.micro_batch);
    output.time = time;
    output.rank = rank;
    if (output.waiting_rank >= 0) runnable_.push_back(output.waiting_rank);
  }

  void measure(size_t rank) {
    const std::vector<Action>& actions = schedule_.actions[rank];
    const std::vector<Interval>& intervals = timeline_.actions[rank];
    LOCKSTEP_CHECK(intervals.size() == actions.size(),
                   "the schedule deadlocks: rank {} waits for ever at stage {}, micro-batch {}", rank,
                   actions[intervals.size()].stage, actions[intervals.size()].micro_batch);
    if (actions.empty()) return;
    timeline_.step_time = std::max(timeline_.step_time, intervals.back().end);
    longest_span_ = std::max(longest_span_, intervals.back().end - intervals.front().start);
    int64_t kept = 0;
    int64_t most = 0;
    for (const Action& action : actions) {
      if (action.work == Action::Work::forward) {
        if (gradient(action.stage, action.micro_batch).is_ready()) most = std::max(most, ++kept);
      } else if (action.work != Action::Work::backward) {
        --kept;
      }
    }
    const double peak =
        static_cast<double>(most * schedule_.actions.size()) / static_cast<double>(by_stage_.size());
    timeline_.peak_activations = std::max(timeline_.peak_activations, peak);
  }

  const Schedule& schedule_;
  std::span<const StageCost> by_stage_;
  double transfer_time_;
  std::vector<Result> results_;  ///< [stage, micro-batch, activation or gradient]
  std::vector<size_t> runnable_;
  Timeline timeline_;
  double longest_span_ = 0;
};

}  // namespace

Timeline simulate(const Schedule& schedule, std::span<const StageCost> by_stage, double transfer_time) {
  LOCKSTEP_CHECK(by_stage.size() == schedule.stages.size(), "{} costs for {} stages", by_stage.size(),
                 schedule.stages.size());
  return Simulation(schedule, by_stage, transfer_time).run();
}

std::vector<StageCost> equal_stage_costs(const PipelineShape& shape, StageCost per_rank) {
  const int64_t stages = stage_count(shape);
  const double share = static_cast<double>(shape.ranks) / static_cast<double>(stages);
  return std::vector<StageCost>(
      stages, {per_rank.forward * share, per_rank.backward * share, per_rank.weights * share});
}

}  // namespace lockstep
