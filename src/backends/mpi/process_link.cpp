#include "backends/mpi/process_link.hpp"

#include <algorithm>
#include <utility>

#include "backends/mpi/backoff.hpp"
#include "base/error.hpp"

namespace lockstep::mpi {
namespace {

/// As many as every MPI has.
constexpr int tags = 1 << 15;

}  // namespace

ProcessLink::ProcessLink(Alarm& alarm, int ranks, double patience_seconds)
    : alarm_(alarm),
      patience_seconds_(patience_seconds),
      sent_to_(ranks),
      received_from_(ranks),
      waste_(std::make_unique_for_overwrite<std::array<std::byte, piece_bytes>>()) {
  const size_t transfers = 2 * collectives::usual_transfers(ranks);
  flights_.reserve(transfers);
  requests_.reserve(transfers);
  finished_.reserve(transfers);
  statuses_.reserve(transfers);
}

void ProcessLink::exchange(std::span<const Send> sends, std::span<const Receive> receives) {
  std::unique_lock lock(mutex_);
  if (gave_up_ || alarm_.listen()) throw PeerFailure();
  start(sends, receives);
  for (Backoff backoff; unfinished_ > 0;) {
    if (advance() > 0) {
      backoff.restart();
    } else if (alarm_.listen()) {
      cancel_receives();
      lock.unlock();
      serve_until([this] { return all_finished(); });
      throw PeerFailure();
    } else {
      lock.unlock();
      backoff.pause();
      lock.lock();
    }
  }
}

void ProcessLink::abort() {
  const std::lock_guard lock(mutex_);
  if (!gave_up_) alarm_.raise();
}

bool ProcessLink::serve_until(const std::function<bool()>& done) {
  for (const Backoff backoff;; backoff.pause()) {
    const std::lock_guard lock(mutex_);
    if (gave_up_) return false;
    if (alarm_.listen()) discard_arrivals();
    if (discarding_ == MPI_REQUEST_NULL && done()) return true;
    gave_up_ = alarm_.seconds_ringing() > patience_seconds_;
  }
}

void ProcessLink::start(std::span<const Send> sends, std::span<const Receive> receives) {
  LOCKSTEP_CHECK(std::max(sends.size(), receives.size()) <= tags, "too many transfers in one exchange");
  flights_.clear();
  // Sends first. Posting a receive lets the peer start on its data, and its consent to our send would then
  // queue behind that, leaving a slow link to carry one direction at a time.
  for (const auto& [to, data] : sends) {
    flights_.push_back(
        {static_cast<int>(to), sent_to_[to]++ % tags, data.data(), nullptr, data.size(), true});
  }
  for (const auto& [from, data] : receives) {
    flights_.push_back(
        {static_cast<int>(from), received_from_[from]++ % tags, nullptr, data.data(), data.size(), false});
  }
  unfinished_ = flights_.size();
  requests_.resize(unfinished_);
  finished_.resize(unfinished_);
  statuses_.resize(unfinished_);
  for (size_t index = 0; index < flights_.size(); ++index) start_piece(index);
}

void ProcessLink::start_piece(size_t index) {
  const auto& [peer, tag, source, target, bytes, outgoing] = flights_[index];
  const auto count = static_cast<int>(std::min(bytes, piece_bytes));
  if (outgoing) {
    MPI_Isend(source, count, MPI_BYTE, peer, tag, MPI_COMM_WORLD, &requests_[index]);
  } else {
    MPI_Irecv(target, count, MPI_BYTE, peer, tag, MPI_COMM_WORLD, &requests_[index]);
  }
}

int ProcessLink::advance() {
  int count = 0;
  MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count, finished_.data(),
               statuses_.data());
  for (int i = 0; i < count; ++i) {
    Flight& flight = flights_[finished_[i]];
    const size_t moved = std::min(flight.bytes, piece_bytes);
    if (flight.outgoing) {
      flight.source += moved;
    } else {
      int arrived = 0;
      MPI_Get_count(&statuses_[i], MPI_BYTE, &arrived);
      LOCKSTEP_CHECK(std::cmp_equal(arrived, moved), "rank {} sent {} bytes where {} were expected",
                     flight.peer, arrived, moved);
      flight.target += moved;
    }
    flight.bytes -= moved;
    if (flight.bytes > 0) {
      start_piece(finished_[i]);
    } else {
      --unfinished_;
    }
  }
  return count;
}

void ProcessLink::cancel_receives() {
  for (size_t index = 0; index < flights_.size(); ++index) {
    if (!flights_[index].outgoing && requests_[index] != MPI_REQUEST_NULL) MPI_Cancel(&requests_[index]);
  }
}

bool ProcessLink::all_finished() {
  int finished = 0;
  MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &finished, MPI_STATUSES_IGNORE);
  return finished != 0;
}

void ProcessLink::discard_arrivals() {
  while (true) {
    int ready = 0;
    MPI_Test(&discarding_, &ready, MPI_STATUS_IGNORE);
    if (ready == 0) return;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &ready, &message, MPI_STATUS_IGNORE);
    if (ready == 0) return;
    MPI_Imrecv(waste_->data(), piece_bytes, MPI_BYTE, &message, &discarding_);
  }
}

}  // namespace lockstep::mpi
