#pragma once

#include <string_view>

namespace lockstep {

/// Where a run's remarks go. It is passed to whatever needs it, because many ranks share a process.
class Log {
 public:
  virtual ~Log() = default;
  virtual void note(std::string_view line) = 0;
  virtual void warn(std::string_view line) = 0;
};

}  // namespace lockstep
