#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/clock.hpp"

namespace lockstep::mpi {

/// Paces a loop that polls MPI. MPI's own waits spin, which would take half of a core that the rank's compute
/// thread needs. This spins only as long as a ready peer takes to answer, then sleeps for a share of the time
/// waited so far, so that it is never late by much more than that share.
class Backoff {
 public:
  /// `idle` says that no data can move before the poll that finds the peer, so polls may be rarer.
  void pause(bool idle = false) const {
    const double waited = steady_seconds() - start_;
    if (waited < spin_seconds) return;
    const double longest = idle ? std::clamp(waited / 64, longest_sleep_seconds, longest_idle_sleep_seconds)
                                : longest_sleep_seconds;
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 8, longest)));
  }

  void restart() { start_ = steady_seconds(); }

 private:
  static constexpr double spin_seconds = 100e-6;
  /// Data moves only during a poll, so a socket's buffer must last this long.
  static constexpr double longest_sleep_seconds = 1e-3;
  static constexpr double longest_idle_sleep_seconds = 10e-3;

  double start_ = steady_seconds();
};

}  // namespace lockstep::mpi
