#include <atomic>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/vector/fixed.hpp"
#include "backends/reference/reference.hpp"

namespace lockstep::cpu {
namespace {

/// Tasks may add integers in any order.
void add_atomically(int64_t& total, int64_t term) {
  if (term != 0) std::atomic_ref(total).fetch_add(term, std::memory_order_relaxed);
}

}  // namespace

Kernel prepare(const ops::AccumulateExactly& op, const Signature& signature, Resources& resources) {
  if (signature.operands.inputs[0].dtype == DType::fp64) return reference::prepare(signature);  // A loss.
  return make_kernel(signature, resources.team, [op](const Launch& launch) {
    const Matrix& terms = launch.inputs[0];
    ops::RefusedTerms& total = *launch.updates[1].at<ops::RefusedTerms>(0);
    launch.team->share(terms.columns, 1, [&](Range part) {
      const ops::RefusedTerms refused = vector::accumulate_exactly(
          terms.elements<float>(part), op.bound, launch.updates[0].at<int64_t>(0, part.begin));
      add_atomically(total.too_large, refused.too_large);
      add_atomically(total.not_finite, refused.not_finite);
    });
  });
}

void run(const ops::SumSquaresExactly& /*op*/, const Launch& launch) {
  const Matrix& gradient = launch.inputs[0];
  constexpr int64_t task_elements = 32768;
  ops::SquareLimbs sum;
  launch.team->run(ceil_div(gradient.columns, task_elements), [&](int64_t task, Scratch) {
    const Range part = piece_of({0, gradient.columns}, task_elements, task);
    const ops::SquareLimbs squares = vector::sum_squares_exactly(gradient.elements<int64_t>(part));
    for (size_t i = 0; i < sum.limbs.size(); ++i) add_atomically(sum.limbs[i], squares.limbs[i]);
  });
  vector::accumulate_fixed(sum.carried().limbs, launch.updates[0].at<int64_t>(0));
}

Kernel prepare(const ops::RoundSquares& /*op*/, const Signature& signature, Resources& /*resources*/) {
  return reference::prepare(signature);
}

}  // namespace lockstep::cpu
