#include "train/rank.hpp"

#include <algorithm>
#include <numeric>

#include "compile/compile.hpp"

namespace lockstep {

Rank::Rank(const Job& job, const Platform& platform, Transport& transport, Executor::Clock clock)
    : transport_(transport),
      program_(compile(job, transport.rank())),
      data_axis_(job.mesh.along("dp", {Axis::dp})),
      device_(platform.open_device(platform.threads)),
      executor_(program_, *device_, transport, clock),
      ballots_(static_cast<size_t>(transport.ranks())) {
  std::vector<int64_t> members(ballots_.size());
  std::iota(members.begin(), members.end(), 0);
  everyone_ = transport.open(members);
}

int64_t Rank::largest_of_all(int64_t value) {
  std::ranges::fill(ballots_, 0);
  ballots_[static_cast<size_t>(index())] = static_cast<double>(value);
  everyone_->all_reduce(DType::fp64, std::as_writable_bytes(std::span(ballots_)));
  return static_cast<int64_t>(std::ranges::max(ballots_));
}

}  // namespace lockstep
