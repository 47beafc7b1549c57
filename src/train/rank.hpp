#pragma once

#include <memory>
#include <vector>

#include "compile/job.hpp"
#include "runtime/executor.hpp"
#include "train/platform.hpp"

namespace lockstep {

/// One rank of a job, compiled, checked and ready to run, on the thread that makes it.
class Rank {
 public:
  Rank(const Job& job, const Platform& platform, Transport& transport,
       Executor::Clock clock = Executor::Clock::off);

  int64_t index() const { return transport_.rank(); }
  int64_t count() const { return transport_.ranks(); }
  /// The one that reports, and keeps the run's folder in order.
  bool leads() const { return index() == 0; }
  /// Which share of each batch this rank reads, and of how many.
  int64_t data_index() const { return program_.mesh.coordinate(index(), data_axis_); }
  int64_t data_count() const { return data_axis_.size; }

  const Program& program() const { return program_; }
  Executor& executor() { return executor_; }
  int64_t sent_bytes() const { return transport_.sent_bytes(); }

  // Every rank calls these together, between routines.
  Communicator& everyone() { return *everyone_; }
  void barrier() { everyone_->barrier(); }
  bool on_any_rank(bool holds);
  /// Only the leader learns it; the others get their own value back.
  int64_t largest_of_all(int64_t value);

 private:
  Transport& transport_;
  std::unique_ptr<Communicator> everyone_;
  Program program_;
  SubAxis data_axis_;
  std::unique_ptr<Device> device_;
  Executor executor_;
  std::vector<int64_t> ballots_;
};

}  // namespace lockstep
