#include "compile/schedule.hpp"

namespace lockstep {

Schedule accumulation_schedule(size_t sections, int64_t micro_batches) {
  std::vector<Action> actions;
  for (int64_t micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    actions.push_back({Action::Work::forward, 0, micro_batch});
    actions.push_back({Action::Work::backward_and_weights, 0, micro_batch});
  }
  return {{{0, static_cast<int64_t>(sections)}}, micro_batches, {std::move(actions)}};
}

Schedule forward_schedule(size_t sections) {
  return {{{0, static_cast<int64_t>(sections)}}, 1, {{{Action::Work::forward, 0, 0}}}};
}

}  // namespace lockstep
