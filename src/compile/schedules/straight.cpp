#include "compile/schedules/generators.hpp"
#include "compile/schedules/order.hpp"

namespace lockstep::schedules {
namespace {

/// `warm_up` forwards, then a forward and a backward in turn. W trails its B by `lag` micro-batches;
/// without a lag the two are one action.
std::vector<Action> alternate(const Seat& seat, int64_t warm_up, std::optional<int64_t> lag) {
  Order order(seat.micro_batches);
  Lane lane{seat.rank};
  for (int64_t i = 0; i < std::min(warm_up, seat.micro_batches); ++i) order.forward(lane);
  for (int64_t i = 0; i < seat.micro_batches; ++i) {
    order.forward(lane);
    if (lag) {
      order.backward(lane);
      if (i >= *lag) order.weights();
    } else {
      order.backward_and_weights(lane);
    }
  }
  return order.finish();
}

}  // namespace

std::vector<Action> gpipe(const Seat& seat) { return alternate(seat, seat.micro_batches, std::nullopt); }

std::vector<Action> one_f_one_b(const Seat& seat) {
  return alternate(seat, seat.later_ranks(), std::nullopt);
}

// A later rank has fewer forwards in flight, and spends the memory that this leaves on postponing W.
std::vector<Action> zb_h1(const Seat& seat) { return alternate(seat, seat.later_ranks(), seat.rank); }

std::vector<Action> zb_h2(const Seat& seat) { return alternate(seat, 2 * seat.later_ranks(), 2 * seat.rank); }

}  // namespace lockstep::schedules
