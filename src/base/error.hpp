#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace lockstep {

/// Bad settings or input: running the same command again cannot help. Exit code 2.
/// The message names the file, the place and the remedy.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The input was sound but the work failed, as when a disk fills or a run diverges. Exit code 1.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw RunError(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void abort_on_broken_invariant(const char* file, int line, const std::string& message);

}  // namespace lockstep

/// Aborts unless `condition` holds, in every build. For Lockstep's own mistakes, never a user's.
#define LOCKSTEP_CHECK(condition, ...) \
  ((condition) ? void()                \
               : ::lockstep::abort_on_broken_invariant(__FILE__, __LINE__, ::fmt::format(__VA_ARGS__)))

#define LOCKSTEP_UNREACHABLE(...) \
  ::lockstep::abort_on_broken_invariant(__FILE__, __LINE__, ::fmt::format(__VA_ARGS__))
