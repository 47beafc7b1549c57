#pragma once

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <mutex>
#include <string_view>

#include "base/log.hpp"
#include "train/report/metrics.hpp"

namespace lockstep {

/// What a person sees of a run: one live line on a terminal, plain lines anywhere else. Thread-safe.
class Console final : public Log {
 public:
  /// `stream` must outlive the console. With a null one it is silent.
  explicit Console(std::FILE* stream);
  /// Ends a live line, so that what is printed next starts on a line of its own.
  ~Console() override;

  void note(std::string_view line) override;
  void warn(std::string_view line) override;
  /// Call it at every step: it decides which ones to show. Allocates nothing.
  void progress(const StepMetrics& metrics, int64_t total_steps);

 private:
  void print_line(std::string_view prefix, std::string_view line);
  void write(std::initializer_list<std::string_view> pieces);

  std::mutex mutex_;
  std::FILE* stream_;
  bool terminal_;
  bool line_is_live_ = false;
  int64_t steps_seen_ = 0;
  double mean_step_s_ = 0;
  double unshown_s_ = 0;  ///< The steps' own time since one was last shown.
};

}  // namespace lockstep
