#include "backends/collectives/benchmark.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/collectives/plan_runner.hpp"
#include "base/clock.hpp"

namespace lockstep::collectives {
namespace {

/// One rank's buffers for a trial. They hold zeros, so that no number of sums overflows.
class Workload {
 public:
  Workload(Communicator& group, const Trial& trial)
      : group_(group), operation_(trial.operation), data_(trial.bytes), bounds_(group.members() + 1) {
    transfers::split_evenly(trial.bytes, size_of(DType::fp32), bounds_);
    const int64_t shard_bytes = bounds_[group.member() + 1] - bounds_[group.member()];
    for (int64_t i = 0; i <= group.members(); ++i) received_bounds_.push_back(i * shard_bytes);
    if (operation_ == Operation::all_to_all) received_.resize(received_bounds_.back());
    if (operation_ == Operation::send_receive) received_.resize(data_.size());
    if (trial.algorithm) {
      plan_.emplace(plan_collective(*planned_kind(operation_), *trial.algorithm, bounds_, trial.nodes),
                    group);
    }
  }

  void run() {
    if (plan_) {
      plan_->run(DType::fp32, data_.data());
      return;
    }
    const int64_t member = group_.member();
    const int64_t members = group_.members();
    std::byte* shard = data_.data() + bounds_[member];
    switch (operation_) {
      case Operation::all_reduce: group_.all_reduce(DType::fp32, data_); break;
      case Operation::reduce_scatter: group_.reduce_scatter(DType::fp32, data_.data(), bounds_, shard); break;
      case Operation::all_gather: group_.all_gather(shard, data_.data(), bounds_); break;
      case Operation::all_to_all:
        group_.all_to_all(data_.data(), bounds_, received_.data(), received_bounds_);
        break;
      case Operation::broadcast: group_.broadcast(data_, 0); break;
      case Operation::reduce: group_.reduce(DType::fp32, data_, 0); break;
      case Operation::send_receive:
        group_.exchange(std::array{Send{(member + 1) % members, data_}},
                        std::array{Receive{(member + members - 1) % members, received_}});
        break;
    }
  }

 private:
  Communicator& group_;
  Operation operation_;
  std::vector<std::byte> data_;
  std::vector<int64_t> bounds_;
  std::vector<std::byte> received_;
  std::vector<int64_t> received_bounds_;
  std::optional<PlanRunner> plan_;
};

/// The share of the buffer that the busiest link must carry, whatever the algorithm.
double bus_factor(Operation operation, double ranks) {
  switch (operation) {
    case Operation::all_reduce: return 2 * (ranks - 1) / ranks;
    case Operation::reduce_scatter:
    case Operation::all_gather:
    case Operation::all_to_all: return (ranks - 1) / ranks;
    default: return 1;
  }
}

}  // namespace

std::optional<transfers::Kind> planned_kind(Operation operation) {
  switch (operation) {
    case Operation::all_reduce: return transfers::Kind::all_reduce;
    case Operation::reduce_scatter: return transfers::Kind::reduce_scatter;
    case Operation::all_gather: return transfers::Kind::all_gather;
    default: return std::nullopt;
  }
}

Measurement measure(Transport& transport, const Trial& trial) {
  std::vector<int64_t> everyone(transport.ranks());
  std::iota(everyone.begin(), everyone.end(), 0);
  const std::unique_ptr<Communicator> group = transport.open(everyone);
  Workload workload(*group, trial);
  workload.run();

  // Set by the size and not by the clock, so that all ranks agree.
  const int64_t calls = std::clamp<int64_t>((int64_t{16} << 20) / trial.bytes, 1, 20);
  std::array<double, 5> rounds{};
  for (double& seconds : rounds) {
    group->barrier();
    const double start = steady_seconds();
    for (int64_t call = 0; call < calls; ++call) workload.run();
    seconds = (steady_seconds() - start) / static_cast<double>(calls * transport.ranks());
  }
  group->all_reduce(DType::fp64, std::as_writable_bytes(std::span(rounds)));
  std::ranges::sort(rounds);
  const double seconds = rounds[rounds.size() / 2];
  const double bandwidth = static_cast<double>(trial.bytes) / seconds;
  return {seconds, bandwidth,
          bandwidth * bus_factor(trial.operation, static_cast<double>(transport.ranks()))};
}

}  // namespace lockstep::collectives
