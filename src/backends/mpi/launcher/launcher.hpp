#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>

namespace lockstep::mpi {

/// What a launcher has told this process.
struct Launch {
  int64_t rank;
  int64_t ranks;
  bool connected;  ///< Whether it offers MPI a way to find the other ranks.
};

/// Gives a variable's value, or null.
using Environment = std::function<const char*(const char* name)>;

std::optional<Launch> launch_in(const Environment& environment);
std::optional<Launch> launch_of_this_process();

/// Ends ranks that cannot reach each other: rank 0 reports `reason` as bad input, and all return its code.
int refuse_launch(const std::string& reason, const std::function<int(std::exception_ptr)>& report);

}  // namespace lockstep::mpi
