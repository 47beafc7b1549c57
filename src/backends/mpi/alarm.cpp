#include "backends/mpi/alarm.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace lockstep::mpi {

Alarm::Alarm() {
  int ranks = 0;
  MPI_Comm_dup(MPI_COMM_WORLD, &channel_);
  MPI_Comm_rank(channel_, &rank_);
  MPI_Comm_size(channel_, &ranks);
  outgoing_.assign(ranks, MPI_REQUEST_NULL);
  await_notice();
}

void Alarm::raise() {
  if (listen()) return;
  note(rank_);
  for (int rank = 0; rank < std::ssize(outgoing_); ++rank) {
    if (rank != rank_) MPI_Issend(nullptr, 0, MPI_BYTE, rank, 0, channel_, &outgoing_[rank]);
  }
}

bool Alarm::listen() {
  while (true) {
    int arrived = 0;
    MPI_Status status;
    MPI_Test(&incoming_, &arrived, &status);
    if (arrived == 0) return lowest_raiser_.has_value();
    note(status.MPI_SOURCE);
    await_notice();
  }
}

bool Alarm::heard_by_all() {
  int done = 0;
  MPI_Testall(static_cast<int>(outgoing_.size()), outgoing_.data(), &done, MPI_STATUSES_IGNORE);
  return done != 0;
}

void Alarm::close() {
  MPI_Cancel(&incoming_);
  MPI_Wait(&incoming_, MPI_STATUS_IGNORE);
  MPI_Comm_free(&channel_);
}

double Alarm::seconds_ringing() const { return lowest_raiser_ ? steady_seconds() - raised_at_ : 0; }

void Alarm::await_notice() { MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, channel_, &incoming_); }

void Alarm::note(int raiser) {
  if (!lowest_raiser_) raised_at_ = steady_seconds();
  lowest_raiser_ = std::min(raiser, lowest_raiser_.value_or(raiser));
}

}  // namespace lockstep::mpi
