#include <array>
#include <numeric>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/vector/update.hpp"

namespace lockstep::cpu {
namespace {

template <class Optimizer>
void update_all(const Optimizer& op, const Launch& launch, vector::UpdateArrays arrays) {
  const ops::UpdateFactors decaying =
      op.factors(*launch.inputs[1].at<double>(0), *launch.inputs[2].at<ops::StepScalars>(0));
  if (!decaying.applies) return;
  ops::UpdateFactors lasting = decaying;
  lasting.kept = 1;

  arrays.gradient = launch.inputs[0].at<float>(0);
  arrays.master = launch.updates.front().at<float>(0);
  if (launch.updates.back().dtype == DType::bf16) arrays.weights = launch.updates.back().at<BFloat16>(0);
  const int64_t elements = launch.inputs[0].columns;
  const int64_t decayed = std::min(op.rule.decayed_elements, elements);
  constexpr int64_t task_elements = 16384;
  launch.team->run(ceil_div(elements, task_elements), [&](int64_t task, Scratch) {
    const Range part = piece_of({0, elements}, task_elements, task);
    vector::update(op, decaying, arrays, intersect(part, {0, decayed}));
    vector::update(op, lasting, arrays, intersect(part, {decayed, elements}));
  });
}

}  // namespace

void run(const ops::SquaredNorm& /*op*/, const Launch& launch) {
  const Matrix& gradient = launch.inputs[0];
  std::array<double, 256> sums{};
  const int64_t chunks = std::min(std::ssize(sums), ceil_div(gradient.columns, 16384));
  launch.team->run(chunks, [&](int64_t chunk, Scratch) {
    sums[static_cast<size_t>(chunk)] =
        vector::sum_of_squares(gradient.at<float>(0), part_of({0, gradient.columns}, chunks, chunk));
  });
  *launch.updates[0].at<double>(0) += std::accumulate(sums.begin(), sums.end(), 0.0);
}

void run(const ops::Sgd& op, const Launch& launch) { update_all(op, launch, {}); }

void run(const ops::AdamW& op, const Launch& launch) {
  update_all(
      op, launch,
      {.first_moment = launch.updates[1].at<float>(0), .second_moment = launch.updates[2].at<float>(0)});
}

}  // namespace lockstep::cpu
