#pragma once

#include <atomic>
#include <vector>

#include "backends/collectives/link.hpp"

namespace lockstep::collectives {

/// Gathers the transfers of a lane's next exchange. The lane's groups take turns, so they share one.
class Batch {
 public:
  Batch(Link& link, Lane lane, int64_t rank, size_t ranks);

  Lane lane() const { return lane_; }
  int64_t sent_bytes() const { return sent_bytes_; }

  void queue(Send send) { sends_.push_back(send); }
  void queue(Receive receive) { receives_.push_back(receive); }
  /// Runs the queued transfers together.
  void flush();

 private:
  Link& link_;
  Lane lane_;
  int64_t rank_;
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
  std::atomic<int64_t> sent_bytes_ = 0;
};

}  // namespace lockstep::collectives
