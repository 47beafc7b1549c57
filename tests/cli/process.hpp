#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "support/scratch_folder.hpp"

namespace lockstep::testing {

using Words = std::vector<std::string>;

struct Outcome {
  int exit_code = 0;  ///< As a shell gives it: 128 + N if signal N ended the process.
  std::string out;
  std::string err;
};

/// The built `lockstep`, or a program that starts it, started in `folder`. It is killed if it outlives this
/// object.
class Process {
 public:
  /// Streams that are given a file go there, and are not captured.
  struct Redirection {
    Path out{};
    Path err{};
  };

  Process(const Path& folder, const Words& arguments, const Redirection& redirection,
          const std::string& program = LOCKSTEP_BINARY);
  Process(const Path& folder, const Words& arguments) : Process(folder, arguments, {}) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  bool is_running();
  void send(int signal) const;
  Outcome wait();

 private:
  void reap(int options);

  ScratchFolder captured_;
  pid_t id_ = 0;
  std::optional<int> exit_code_;
};

/// A pseudo-terminal, to be opened by one process.
class Terminal {
 public:
  explicit Terminal(uint16_t columns);

  const Path& path() const { return path_; }
  /// All that the process writes until it ends.
  std::string read_to_end() const;

 private:
  Descriptor screen_;
  Path path_;
};

}  // namespace lockstep::testing
