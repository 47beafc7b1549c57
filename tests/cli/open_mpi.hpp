#pragma once

#include "cli/process.hpp"

namespace lockstep::testing {

/// Words for `env`: the variables that Open MPI needs in a test, and then `words`.
inline Words with_open_mpi(Words words) {
  // It leaks, in plug-ins that it unloads before a suppression could name them.
  words.insert(words.begin(), {"ASAN_OPTIONS=detect_leaks=0", "OMPI_ALLOW_RUN_AS_ROOT=1",
                               "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"});
  return words;
}

/// Words for `env`: `variables`, and a quiet mpirun that starts any number of ranks, with `options`.
inline Words quiet_mpirun(Words variables, const Words& options) {
  variables.insert(variables.end(), {"OMPI_MCA_orte_execute_quiet=1", LOCKSTEP_MPIRUN, "--oversubscribe"});
  variables.insert(variables.end(), options.begin(), options.end());
  return with_open_mpi(std::move(variables));
}

}  // namespace lockstep::testing
