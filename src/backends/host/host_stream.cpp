#include "backends/host/host_stream.hpp"

namespace lockstep {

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
  const bool was_idle = pushed_ == finished_;
  ring_[static_cast<size_t>(pushed_++) % ring_.size()] = {&kernel, &arguments};
  changed_.notify_all();
  lock.unlock();
  // Where compute holds every core, the transfer would otherwise start only after the product that should
  // hide it.
  if (was_idle) std::this_thread::yield();
}

void HostStream::wait_until(int64_t position) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return finished_ >= position; });
  if (error_) std::rethrow_exception(error_);
}

void HostStream::work() {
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
