#include "compile/schedules/generators.hpp"
#include "compile/schedules/order.hpp"

namespace lockstep::schedules {
namespace {

/// A rank's two stages, and where it lies between the pipeline's end and its fold.
struct Fold {
  Lane early;
  Lane late;
  int64_t outer;  ///< Ranks between this one and the end, where data enters.
  int64_t inner;  ///< Ranks between this one and the fold.
};

Fold v_fold(const Seat& seat) {
  return {{seat.rank}, {seat.stages - 1 - seat.rank}, seat.rank, seat.later_ranks()};
}

/// Forwards until the first gradient arrives; then each late backward makes room for a late forward.
void fill_fold(Order& order, Fold& fold) {
  for (int64_t i = 0; i < 2 * fold.inner; ++i) order.forward(fold.early);
  for (int64_t i = 0; i <= fold.outer; ++i) {
    order.forward(fold.early);
    order.forward(fold.late);
  }
  for (int64_t i = 0; i < fold.inner; ++i) {
    order.backward(fold.late);
    order.weights();
    order.forward(fold.late);
  }
}

/// DualPipe's order for a rank whose lanes each take up to `per_lane` micro-batches.
std::vector<Action> paired_order(Order order, Fold fold, int64_t per_lane) {
  fill_fold(order, fold);
  const int64_t filling = 2 * fold.inner + fold.outer + 1;
  const int64_t rounds = std::max(per_lane - filling, fold.outer + 1);
  for (int64_t i = 0; i < rounds; ++i) {
    if (i == 0 && fold.inner == 0) {
      // At the fold the first gradient is late, and the forward can run while it comes.
      order.forward(fold.early);
      order.backward_and_weights(fold.late);
    } else {
      order.pair(fold.early, fold.late);
    }
    order.pair(fold.late, fold.early);
  }
  for (int64_t i = 0; i < fold.inner; ++i) {
    order.backward_and_weights(fold.late);
    order.pair(fold.late, fold.early);
  }
  // The lanes drain in turn. The second half postpones W, so that the last gradients travel sooner.
  for (int64_t i = 0; i < 2 * (fold.outer + 1); ++i) {
    Lane& lane = i % 2 == 0 ? fold.late : fold.early;
    if (i <= fold.outer) {
      order.backward_and_weights(lane);
    } else {
      order.backward(lane);
    }
  }
  for (int64_t i = 0; i < fold.inner; ++i) {
    order.weights();
    order.backward(fold.early);
  }
  return order.finish();
}

}  // namespace

std::vector<Action> zb_v(const Seat& seat) {
  Order order(seat.micro_batches);
  Fold fold = v_fold(seat);
  const auto back = [&](Lane& lane) {
    order.backward(lane);
    order.weights();
  };
  fill_fold(order, fold);
  back(fold.late);
  while (fold.late.next_forward < std::max(seat.micro_batches, 2 * seat.ranks - 1)) {
    order.forward(fold.early);
    back(fold.early);
    order.forward(fold.late);
    back(fold.late);
  }
  for (int64_t i = 0; i < fold.outer; ++i) {
    order.backward(fold.early);
    order.backward(fold.late);
  }
  for (int64_t i = 0; i <= fold.inner; ++i) back(fold.early);
  return order.finish();
}

std::vector<Action> dualpipe_v(const Seat& seat) {
  return paired_order(Order(seat.micro_batches), v_fold(seat), seat.micro_batches);
}

// Even micro-batches enter at the first rank, and odd ones at the last.
std::vector<Action> dualpipe(const Seat& seat) {
  Lane early{seat.rank, 0, 0, 2};
  Lane late{seat.later_ranks(), 1, 1, 2};
  if (early.stage > late.stage) std::swap(early, late);
  const Fold fold{early, late, early.stage, seat.ranks / 2 - 1 - early.stage};
  return paired_order(Order(seat.micro_batches), fold, ceil_div(seat.micro_batches, 2));
}

std::vector<Action> v_forwards(const Seat& seat) {
  Order order(seat.micro_batches);
  Fold fold = v_fold(seat);
  for (int64_t i = 0; i < fold.inner; ++i) order.forward(fold.early);
  for (int64_t i = 0; i < seat.micro_batches; ++i) {
    order.forward(fold.early);
    order.forward(fold.late);
  }
  return order.finish();
}

}  // namespace lockstep::schedules
