#pragma once

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <functional>
#include <mutex>
#include <stdexcept>

#include "backends/cuda/doubles/doubles.hpp"

// What the double of a library is built from. One lock guards all doubles: it is held inside serve() and
// while work runs, so a double needs none of its own, and must never block under it.

namespace lockstep::doubles {

class BrokenRule : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw BrokenRule(fmt::format(format, std::forward<Args>(args)...));
}

std::unique_lock<std::recursive_mutex> lock_doubles();
/// Prints it, and adds it to broken_rules().
void report(std::string_view call, std::string_view rule);

/// The body of a C function, which returns a status, or nothing for success. If it throws a BrokenRule, that
/// is reported, and the status is `refused`.
template <class Status, class Body>
Status serve(const char* call, Status refused, Body body) {
  const auto lock = lock_doubles();
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return Status{};
    } else {
      return body();
    }
  } catch (const BrokenRule& rule) {
    report(call, rule.what());
    return refused;
  }
}

// Call the rest inside serve(), or from work.

/// The calling thread's; in work, that of its stream. It is the index that cudaSetDevice() takes.
int current_card();
int card_of(cudaStream_t stream);

/// Within one allocation of the current card. `what` names the range in the message.
void require_device_memory(const void* start, size_t bytes, std::string_view what);

/// Returns whether it is done. If not, it holds its stream and is tried again later. If it throws a
/// BrokenRule, that is reported, and every later call for its card fails.
using Work = std::function<bool()>;
/// Counts a library call. The stream must be the current card's.
void enqueue(cudaStream_t stream, const char* call, Work work);

}  // namespace lockstep::doubles
