#include "backends/mpi/mpi.hpp"

#include <mpi.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "backends/collectives/linked_transport.hpp"
#include "backends/mpi/launcher/launcher.hpp"
#include "backends/mpi/machines.hpp"
#include "backends/mpi/process_link.hpp"
#include "base/error.hpp"

namespace lockstep::mpi {
namespace {

using Report = std::function<int(std::exception_ptr)>;

/// How a rank's work ended. The lower, the more it has to say about why the run did.
enum class Ending : uint8_t { threw, interrupted, done };

/// One process's part in a run, between MPI_Init and MPI_Finalize.
class Session {
 public:
  Session(int rank, int ranks, double patience_seconds)
      : rank_(rank),
        ranks_(ranks),
        patience_seconds_(patience_seconds),
        machines_(survey_machines(rank, ranks)),
        link_(alarm_, ranks, patience_seconds) {}

  void run(const std::function<void(const Process&)>& rank_main) {
    try {
      collectives::LinkedTransport transport(link_, rank_, machines_.nodes);
      rank_main({transport, machines_.ranks_sharing_cores});
      return;
    } catch (const PeerFailure&) {
      ending_ = Ending::interrupted;
    } catch (...) {
      ending_ = Ending::threw;
      error_ = std::current_exception();
    }
    link_.abort();
  }

  /// Waits for all ranks to end, has one report if any failed, and returns the exit code of all.
  int conclude(const Report& report) {
    int first = static_cast<int>(ending_) * ranks_ + rank_;
    if (!find_least_of_all(first)) kill_all(report);
    int code = 0;
    if (static_cast<Ending>(first / ranks_) != Ending::done) {
      const int reporter = first % ranks_;
      if (rank_ == reporter) code = report(error_);
      MPI_Bcast(&code, 1, MPI_INT, reporter, MPI_COMM_WORLD);
    }
    alarm_.close();
    return code;
  }

 private:
  /// False if some rank does not come.
  bool find_least_of_all(int& value) {
    if (!link_.serve_until([&] { return alarm_.heard_by_all(); })) return false;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request);
    return link_.serve_until([&] {
      int finished = 0;
      MPI_Test(&request, &finished, MPI_STATUS_IGNORE);
      return finished != 0;
    });
  }

  /// The rank that raised the alarm does it. The others wait to be killed, and act only if it is stuck too.
  [[noreturn]] void kill_all(const Report& report) {
    if (!alarm_.raised_here_first()) {
      constexpr double seconds_to_kill = 5;
      std::this_thread::sleep_for(std::chrono::duration<double>(patience_seconds_ + seconds_to_kill));
    }
    const int code = report(error_);
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, code);
    std::_Exit(code);
  }

  int rank_;
  int ranks_;
  double patience_seconds_;
  Machines machines_;
  Alarm alarm_;
  ProcessLink link_;
  Ending ending_ = Ending::done;
  std::exception_ptr error_ = std::make_exception_ptr(PeerFailure());
};

}  // namespace

int run_rank(const std::function<void(const Process&)>& rank_main, const Report& report,
             double patience_seconds) {
  const std::optional<Launch> launch = launch_of_this_process();
  if (launch && !launch->connected) {
    return refuse_launch(fmt::format("srun started {} tasks without PMIx, so they cannot find each other. "
                                     "Use srun --mpi=pmix --kill-on-bad-exit, or mpirun.",
                                     launch->ranks),
                         report);
  }
  int threading = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (launch && launch->ranks != ranks) {
    MPI_Finalize();
    return refuse_launch(fmt::format("the launcher started {} ranks, but MPI finds {}. Use the mpirun of the "
                                     "MPI that lockstep was built with.",
                                     launch->ranks, ranks),
                         report);
  }

  Session session(rank, ranks, patience_seconds);
  session.run([&](const Process& process) {
    if (threading < MPI_THREAD_SERIALIZED)
      refuse("this MPI allows no threads. Build lockstep with one that does.");
    rank_main(process);
  });
  const int code = session.conclude(report);
  // Once one rank has exited with an error, the launcher may kill the rest.
  std::fflush(nullptr);
  MPI_Finalize();
  return code;
}

}  // namespace lockstep::mpi
