#include "compile/schedules/generators.hpp"

namespace lockstep::schedules {
namespace {

/// Micro-batches go round the ranks in groups. A group smaller than the ring would leave the first rank
/// waiting on every lap, so those left over enlarge the groups.
Range looped_group(const Seat& seat, int64_t index) {
  return part_of({0, seat.micro_batches}, std::max<int64_t>(1, seat.micro_batches / seat.ranks), index);
}

/// Each group through each of the rank's stages: first to last for forwards, else last to first.
std::vector<Action> laps_of(const Seat& seat, Action::Work work) {
  const int64_t laps = seat.stages / seat.ranks;
  std::vector<Action> actions;
  actions.reserve(laps * seat.micro_batches);
  for (int64_t index = 0; std::ssize(actions) < laps * seat.micro_batches; ++index) {
    const Range group = looped_group(seat, index);
    for (int64_t lap = 0; lap < laps; ++lap) {
      const size_t stage = seat.rank + seat.ranks * (work == Action::Work::forward ? lap : laps - 1 - lap);
      for (int64_t i = group.begin; i < group.end; ++i) actions.push_back({work, stage, i});
    }
  }
  return actions;
}

}  // namespace

std::vector<Action> looped_forwards(const Seat& seat) { return laps_of(seat, Action::Work::forward); }

std::vector<Action> interleaved(const Seat& seat) {
  const std::vector<Action> forwards = looped_forwards(seat);
  const std::vector<Action> backwards = laps_of(seat, Action::Work::backward_and_weights);
  // The first group is the largest. All its laps but the last come before any backward.
  const size_t warm_up =
      2 * seat.later_ranks() + (seat.stages / seat.ranks - 1) * looped_group(seat, 0).size();
  std::vector<Action> actions;
  actions.reserve(2 * forwards.size());
  for (size_t i = 0; i < warm_up + backwards.size(); ++i) {
    if (i < forwards.size()) actions.push_back(forwards[i]);
    if (i >= warm_up) actions.push_back(backwards[i - warm_up]);
  }
  return actions;
}

}  // namespace lockstep::schedules
