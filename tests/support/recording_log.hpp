#pragma once

#include <string>

#include "base/log.hpp"

namespace lockstep::testing {

/// Keeps every line, each followed by a newline.
struct RecordingLog final : Log {
  void note(std::string_view line) override { notes.append(line).push_back('\n'); }
  void warn(std::string_view line) override { warnings.append(line).push_back('\n'); }

  std::string notes;
  std::string warnings;
};

}  // namespace lockstep::testing
