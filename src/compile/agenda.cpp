#include "compile/agenda.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "compile/schedules/timeline.hpp"

namespace lockstep {
namespace {

/// The segments of each phase and section, a loop's together. R runs as the start of the B that follows it.
class SegmentsByWork {
 public:
  explicit SegmentsByWork(const GraphBlocks& blocks) {
    std::vector<std::span<const Segment>> waiting;
    for (std::span<const Segment> rest = blocks.segments; !rest.empty();) {
      size_t count = 1;
      while (rest[0].loop && count < rest.size() && rest[count].loop) ++count;
      waiting.push_back(rest.first(count));
      if (rest[0].phase != Phase::recompute) {
        std::ranges::copy(std::exchange(waiting, {}),
                          std::back_inserter(found_[{rest[0].phase, rest[0].section}]));
      }
      rest = rest.subspan(count);
    }
  }

  std::vector<Visit> visits_of(const Action& action, Range sections) {
    std::vector<Visit> visits;
    const auto visit = [&](Phase phase, int64_t section) {
      for (const std::span<const Segment> segments : found_[{phase, section}])
        visits.push_back({segments, action.stage, action.micro_batch});
    };
    for (int64_t i = 0; i < sections.size(); ++i) {
      if (action.work == Action::Work::forward) {
        visit(Phase::forward, sections.begin + i);
        continue;
      }
      if (action.work != Action::Work::weights) visit(Phase::backward, sections.end - 1 - i);
      if (action.work != Action::Work::backward) visit(Phase::weights, sections.end - 1 - i);
    }
    return visits;
  }

 private:
  std::map<std::pair<Phase, int64_t>, std::vector<std::span<const Segment>>> found_;
};

/// Each gives way to the other whenever it has started an all-to-all, which the other's compute then hides.
std::vector<Visit> interleaved(std::span<const Visit> first, std::span<const Visit> second) {
  std::vector<Visit> visits;
  visits.reserve(first.size() + second.size());
  while (!first.empty() || !second.empty()) {
    for (bool yields = false; !first.empty() && !yields; first = first.subspan(1)) {
      visits.push_back(first.front());
      yields = first.front().segments.back().dispatches;
    }
    std::swap(first, second);
  }
  return visits;
}

/// The order of transfers: by time, then by sender, then as the sender has them.
using Moment = std::tuple<double, int64_t, size_t>;

/// Where each micro-batch meets each stage.
std::vector<int64_t> stage_ranks(const Schedule& schedule) {
  std::vector<int64_t> ranks(schedule.stages.size() * static_cast<size_t>(schedule.micro_batches));
  for (int64_t rank = 0; const std::vector<Action>& actions : schedule.actions) {
    for (const Action& action : actions)
      ranks[static_cast<size_t>(action.micro_batch) * schedule.stages.size() + action.stage] = rank;
    ++rank;
  }
  return ranks;
}

std::map<Moment, Handover> handovers_of(const Schedule& schedule, const Timeline& timeline, int64_t self) {
  const std::vector<int64_t> ranks = stage_ranks(schedule);
  const size_t stages = schedule.stages.size();
  std::map<Moment, Handover> handovers;
  for (size_t rank = 0; rank < schedule.actions.size(); ++rank) {
    const auto sender = static_cast<int64_t>(rank);
    for (size_t index = 0; index < schedule.actions[rank].size(); ++index) {
      const auto [work, stage, micro_batch, paired] = schedule.actions[rank][index];
      const bool forward = work == Action::Work::forward;
      if (work == Action::Work::weights || stage == (forward ? stages - 1 : 0)) continue;
      const int64_t receiver =
          ranks[static_cast<size_t>(micro_batch) * stages + (forward ? stage + 1 : stage - 1)];
      if ((sender == self) == (receiver == self)) continue;
      const Range sections = schedule.stages[stage];
      handovers[{timeline.actions[rank][index].end, sender, index}] = {
          sender == self, (sender == self ? receiver : sender) - self,
          forward ? Phase::forward : Phase::backward,
          static_cast<size_t>(forward ? sections.end - 1 : sections.begin), micro_batch};
    }
  }
  return handovers;
}

std::vector<StageCost> stage_costs(const Schedule& schedule, std::span<const double> sections) {
  std::vector<StageCost> costs;
  costs.reserve(schedule.stages.size());
  // In whole units of the costliest section, so that every action takes time however long the step is.
  const double unit = std::ranges::max(sections) / 1024;
  for (const Range stage : schedule.stages) {
    const double cost =
        std::ceil(std::accumulate(sections.begin() + stage.begin, sections.begin() + stage.end, 0.0) / unit);
    costs.push_back({cost, cost, cost});
  }
  // The head's B does its F and W too.
  const double head = std::ceil(sections.back() / unit) - 1;
  costs.back() = {costs.back().forward - head, costs.back().backward + 2 * head, costs.back().weights - head};
  return costs;
}

}  // namespace

std::vector<Errand> agenda_of(const Schedule& schedule, int64_t pipeline_rank, const GraphBlocks& blocks,
                              std::span<const double> section_costs) {
  const std::vector<StageCost> costs = stage_costs(schedule, section_costs);
  // With free transfers a receiver would seem to be ready just as its sender is, and its receive would be
  // posted after the action that should hide it.
  const Timeline timeline =
      simulate(schedule, costs, std::ranges::max(costs, {}, &StageCost::forward).forward);
  const std::map<Moment, Handover> handovers = handovers_of(schedule, timeline, pipeline_rank);
  const std::vector<Action>& actions = schedule.actions[static_cast<size_t>(pipeline_rank)];
  SegmentsByWork segments(blocks);
  const auto visits_at = [&](size_t index) {
    return segments.visits_of(actions[index], schedule.stages[actions[index].stage]);
  };

  std::vector<Errand> errands(1);
  auto next = handovers.begin();
  for (size_t index = 0; index < actions.size(); ++index) {
    const double end = timeline.actions[static_cast<size_t>(pipeline_rank)][index].end;
    for (; next != handovers.end() && std::get<double>(next->first) < end; ++next)
      errands.back().handovers.push_back(next->second);
    errands.back().visits = visits_at(index);
    if (actions[index].paired) errands.back().visits = interleaved(errands.back().visits, visits_at(++index));
    errands.emplace_back();
  }
  for (; next != handovers.end(); ++next) errands.back().handovers.push_back(next->second);
  return errands;
}

}  // namespace lockstep
