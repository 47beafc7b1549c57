#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "backends/collectives/link.hpp"

namespace lockstep::local {

/// A send that waits for its receiver. It belongs to the sender.
struct Parcel {
  std::span<const std::byte> data;
  Parcel* next = nullptr;  ///< Between the same two ranks.
};

/// What the ranks of one process share. The mutex guards all of it, and is never held during a copy.
struct Hub {
  struct Seat {
    std::vector<Parcel*> inbox;  ///< The oldest parcel from each rank.
    int64_t undelivered = 0;     ///< Of this rank's own parcels.
    int64_t being_read = 0;      ///< Of those.
    std::condition_variable changed;
  };

  explicit Hub(int64_t ranks);
  void abort();

  std::mutex mutex;
  std::vector<Seat> seats;
  bool aborted = false;
};

/// A receiver copies straight from the sender's buffer, so every send blocks until it is received.
class ThreadLink final : public collectives::Link {
 public:
  ThreadLink(Hub& hub, int64_t rank);

  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override;
  void abort() override { hub_.abort(); }

 private:
  struct Delivery {
    Receive receive;
    const std::byte* source;
  };

  void post(std::span<const Send> sends);
  /// Moves the awaited receives whose parcels have come to `deliveries_`.
  void claim();
  void deliver(std::unique_lock<std::mutex>& lock);

  Hub& hub_;
  int64_t rank_;
  Hub::Seat& seat_;
  std::vector<Parcel> parcels_;
  std::vector<Receive> awaited_;
  std::vector<Delivery> deliveries_;
};

}  // namespace lockstep::local
