#pragma once

#include <mpi.h>

#include <optional>
#include <vector>

namespace lockstep::mpi {

/// Tells every rank that one has failed. One thread at a time may use it, as with MPI itself.
class Alarm {
 public:
  /// All ranks make theirs together.
  Alarm();
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  /// Does nothing if it is ringing already.
  void raise();
  /// Takes in the notices that have come, and says whether any rank has raised it.
  bool listen();
  /// Whether every rank has taken in this one's notice, if it sent any.
  bool heard_by_all();
  /// Stops listening, as MPI_Finalize requires.
  void close();

  /// These two make no call to MPI.
  double seconds_ringing() const;
  /// Of the ranks that raised it, only the lowest finds this true, once they have heard from each other.
  bool raised_here_first() const { return lowest_raiser_ == rank_; }

 private:
  void await_notice();
  void note(int raiser);

  MPI_Comm channel_ = MPI_COMM_NULL;
  int rank_ = 0;
  MPI_Request incoming_ = MPI_REQUEST_NULL;
  std::vector<MPI_Request> outgoing_;  ///< By rank.
  std::optional<int> lowest_raiser_;
  double raised_at_ = 0;
};

}  // namespace lockstep::mpi
