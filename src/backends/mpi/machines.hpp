#pragma once

#include <cstdint>
#include <vector>

namespace lockstep::mpi {

struct Machines {
  std::vector<int64_t> nodes;  ///< For each rank, the lowest rank on its machine.
  int64_t ranks_sharing_cores;
};

/// Finds where the ranks run. All call it together.
Machines survey_machines(int rank, int ranks);

}  // namespace lockstep::mpi
