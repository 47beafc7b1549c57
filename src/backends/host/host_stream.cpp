#include "backends/host/host_stream.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace lockstep {

namespace {

/// A stream's thread works in bursts, while compute may hold every core. With a short time slice, Linux 6.12
/// and later run it as soon as it wakes, and not milliseconds later. Earlier kernels ignore the request.
void ask_for_short_time_slices() {
  // The first version of struct sched_attr, in sched_setattr(2).
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.runtime_ns = 100'000;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

HostStream::HostStream() : ring_(1024), thread_([this] { work(); }) {}

HostStream::~HostStream() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void HostStream::push(const Kernel& kernel, const Arguments& arguments) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return pushed_ - finished_ < std::ssize(ring_); });
  ring_[static_cast<size_t>(pushed_++) % ring_.size()] = {&kernel, &arguments};
  changed_.notify_all();
}

void HostStream::wait_until(int64_t position) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return finished_ >= position; });
  if (error_) std::rethrow_exception(error_);
}

void HostStream::work() {
  ask_for_short_time_slices();
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || finished_ < pushed_; });
    if (closing_) return;
    const Task task = ring_[static_cast<size_t>(finished_) % ring_.size()];
    std::exception_ptr error = error_;
    lock.unlock();
    try {
      if (!error) (*task.kernel)(*task.arguments);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    error_ = error;
    ++finished_;
    changed_.notify_all();
  }
}

}  // namespace lockstep
