#include "backends/mpi/launcher/launcher.hpp"

#include <chrono>
#include <cstdlib>
#include <thread>

#include "backends/mpi/mpi.hpp"
#include "base/error.hpp"

namespace lockstep::mpi {

std::optional<Launch> launch_in(const Environment& environment) {
  const auto read = [&](const char* rank, const char* ranks, bool connected) -> std::optional<Launch> {
    if (!environment(rank) || !environment(ranks)) return std::nullopt;
    return Launch{std::atoll(environment(rank)), std::atoll(environment(ranks)), connected};
  };
  // mpirun comes first: inside a Slurm job its ranks inherit the variables of the step that runs its daemons.
  if (const auto launch = read("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", true)) return launch;
  // A batch script has SLURM_PROCID too, but is no step.
  if (const auto step = read("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", environment("PMIX_RANK") != nullptr)) {
    const bool interactive_shell = environment("SLURM_PTY_PORT") != nullptr;
    return step->ranks > 1 && !interactive_shell ? step : std::nullopt;
  }
  return read("PMI_RANK", "PMI_SIZE", true);
}

std::optional<Launch> launch_of_this_process() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): Lockstep never changes its environment.
  return launch_in([](const char* name) { return std::getenv(name); });
}

bool started_by_launcher() { return launch_of_this_process().has_value(); }

int refuse_launch(const std::string& reason, const std::function<int(std::exception_ptr)>& report) {
  const std::optional<Launch> launch = launch_of_this_process();
  if (!launch || launch->rank == 0) return report(std::make_exception_ptr(InputError(reason)));
  // A launcher may kill the rest as soon as one rank fails, so rank 0 gets time to speak.
  std::this_thread::sleep_for(std::chrono::seconds(1));
  return 2;
}

}  // namespace lockstep::mpi
