#pragma once

#include <mpi.h>

#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/collectives/link.hpp"
#include "backends/mpi/alarm.hpp"

namespace lockstep::mpi {

/// Moves bytes with MPI's non-blocking sends and receives. Unlike its collectives, those can be given up
/// when a rank fails: receives are cancelled, and sends, which cannot be, are received and thrown away.
class ProcessLink final : public collectives::Link {
 public:
  ProcessLink(Alarm& alarm, int ranks, double patience_seconds);

  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override;
  void abort() override;

  /// Polls `done`, and once the alarm rings discards what others send, so that they can stop. False if the
  /// alarm outlasts this rank's patience. After that only MPI_Abort may be called, because unfinished
  /// requests may point into freed memory.
  bool serve_until(const std::function<bool()>& done);

 private:
  /// Transfers go in pieces, because MPI counts in ints and because a piece to discard needs room.
  static constexpr size_t piece_bytes = size_t{4} << 20;

  /// What is left of a transfer, starting with the piece that is under way.
  struct Flight {
    int peer;
    int tag;
    const std::byte* source;  ///< Null for a receive.
    std::byte* target;        ///< Null for a send.
    size_t bytes;
    bool outgoing;
  };

  void start(std::span<const Send> sends, std::span<const Receive> receives);
  void start_piece(size_t index);
  /// Follows each finished piece with the next, and returns how many there were.
  int advance();
  void cancel_receives();
  bool all_finished();
  void discard_arrivals();

  Alarm& alarm_;
  double patience_seconds_;
  std::mutex mutex_;  ///< Around calls to MPI, since `abort` may come from another thread.
  bool gave_up_ = false;

  /// Transfers so far, by peer. The count is the tag, which keeps the pieces of two transfers apart.
  std::vector<uint16_t> sent_to_;
  std::vector<uint16_t> received_from_;
  std::vector<Flight> flights_;
  size_t unfinished_ = 0;
  std::vector<MPI_Request> requests_;  ///< By flight.
  std::vector<int> finished_;
  std::vector<MPI_Status> statuses_;

  std::unique_ptr<std::array<std::byte, piece_bytes>> waste_;
  MPI_Request discarding_ = MPI_REQUEST_NULL;
};

}  // namespace lockstep::mpi
