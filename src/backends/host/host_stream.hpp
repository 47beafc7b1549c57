#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/device.hpp"

namespace lockstep {

/// A thread that runs kernels in the order given. After one throws, it passes over the rest.
class HostStream {
 public:
  HostStream();
  ~HostStream();

  void push(const Kernel& kernel, const Arguments& arguments);
  /// How many kernels have been pushed: a place in the stream to wait for.
  int64_t position() const { return pushed_; }
  /// Throws what a kernel threw, if one did.
  void wait_until(int64_t position);

 private:
  struct Task {
    const Kernel* kernel;
    const Arguments* arguments;
  };
  void work();

  std::vector<Task> ring_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t pushed_ = 0;
  int64_t finished_ = 0;
  bool closing_ = false;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace lockstep
