#pragma once

#include <deque>

#include "compile/schedules/schedule.hpp"

namespace lockstep::schedules {

/// A stage on one rank, and the micro-batches that come to it next.
struct Lane {
  int64_t stage;
  int64_t next_forward = 0;
  int64_t next_backward = next_forward;
  int64_t stride = 1;
};

/// Writes one rank's list. Work on micro-batches past the last is left out, so a generator may lay out a
/// full pipeline for any count: taking whole micro-batches out of an order that finishes cannot stall it.
class Order {
 public:
  explicit Order(int64_t micro_batches) : micro_batches_(micro_batches) {}

  void forward(Lane& lane) { add(take(Action::Work::forward, lane, lane.next_forward)); }
  void backward_and_weights(Lane& lane) {
    add(take(Action::Work::backward_and_weights, lane, lane.next_backward));
  }
  /// B, whose W is postponed.
  void backward(Lane& lane) {
    postponed_.push_back(take(Action::Work::backward, lane, lane.next_backward));
    add(postponed_.back());
  }
  /// The W that has been postponed longest.
  void weights() {
    add({Action::Work::weights, postponed_.front().stage, postponed_.front().micro_batch});
    postponed_.pop_front();
  }
  /// A forward and a whole backward as one unit.
  void pair(Lane& ahead, Lane& back) {
    const bool has_both = ahead.next_forward < micro_batches_ && back.next_backward < micro_batches_;
    forward(ahead);
    if (has_both) actions_.back().paired = true;
    backward_and_weights(back);
  }
  /// The list, which ends with every W that is still postponed.
  std::vector<Action> finish() {
    while (!postponed_.empty()) weights();
    actions_.shrink_to_fit();
    return std::move(actions_);
  }

 private:
  static Action take(Action::Work work, const Lane& lane, int64_t& next) {
    const Action action{work, static_cast<size_t>(lane.stage), next};
    next += lane.stride;
    return action;
  }
  void add(const Action& action) {
    if (action.micro_batch < micro_batches_) actions_.push_back(action);
  }

  int64_t micro_batches_;
  std::vector<Action> actions_;
  std::deque<Action> postponed_;
};

}  // namespace lockstep::schedules
