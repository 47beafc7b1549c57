#pragma once

#include <chrono>

namespace lockstep {

/// Seconds from a fixed moment, on a clock that is never set.
inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace lockstep
