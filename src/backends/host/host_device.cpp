#include "backends/host/host_device.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>

#include "backends/host/host_stream.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace lockstep {
namespace {

class HostDevice final : public Device {
 public:
  explicit HostDevice(std::unique_ptr<KernelLibrary> kernels) : kernels_(std::move(kernels)) {}

  std::byte* reserve(int64_t arena_bytes, size_t events) override {
    const auto size = static_cast<size_t>(std::max<int64_t>(arena_bytes, 1));
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
      refuse(
          "the system refuses the {} of memory that this run needs: {}. Lower train.micro_batch or "
          "data.seq_len, or raise the limit (ulimit -v).",
          format_bytes(static_cast<double>(size)), system_reason(errno));
    }
    // A product walks rows that lie pages apart, which thrashes the TLB with small pages.
    ::madvise(start, size, MADV_HUGEPAGE);
    arena_ = {start, [size](void* pages) { ::munmap(pages, size); }};
    events_.resize(events);
    return static_cast<std::byte*>(start);
  }

  Kernel prepare(const Signature& signature) override { return kernels_->prepare(signature); }

  void launch(Stream stream, const Kernel& kernel, const Arguments& arguments) override {
    if (stream == Stream::compute) {
      kernel(arguments);
    } else {
      thread_of(stream).push(kernel, arguments);
    }
  }

  void record(Stream stream, size_t number) override {
    Event& event = events_[number];
    event.time_address = reinterpret_cast<std::byte*>(&event.time_s);
    event.arguments.outputs = {&event.time_address, 1};
    launch(stream, read_clock_, event.arguments);
    event.thread = stream == Stream::compute ? nullptr : &thread_of(stream);
    event.position = event.thread ? event.thread->position() : 0;
  }

  // The host itself waits, whichever stream asked. That is exact for the compute stream, and an event of
  // the compute stream has passed by the time that it is recorded.
  void wait(Stream /*stream*/, size_t number) override {
    if (const Event& event = events_[number]; event.thread) event.thread->wait_until(event.position);
  }

  double time_of(size_t event) override { return events_[event].time_s; }

  void synchronize() override {
    // Nothing may be left running, whichever stream has failed.
    std::exception_ptr error;
    for (std::optional<HostStream>& thread : threads_) {
      try {
        if (thread) thread->wait_until(thread->position());
      } catch (...) {
        if (!error) error = std::current_exception();
      }
    }
    if (error) std::rethrow_exception(error);
  }

  void upload(std::span<const std::byte> host, std::byte* device) override {
    std::ranges::copy(host, device);
  }
  void download(const std::byte* device, std::span<std::byte> host) override {
    std::copy_n(device, host.size(), host.data());
  }

 private:
  struct Event {
    HostStream* thread = nullptr;
    int64_t position = 0;
    double time_s = 0;
    std::byte* time_address = nullptr;
    Arguments arguments;
  };

  HostStream& thread_of(Stream stream) {
    std::optional<HostStream>& thread = threads_[static_cast<size_t>(stream)];
    return thread ? *thread : thread.emplace();
  }

  std::unique_ptr<KernelLibrary> kernels_;
  Kernel read_clock_ = [](const Arguments& arguments) {
    *reinterpret_cast<double*>(arguments.outputs[0]) = steady_seconds();
  };
  std::shared_ptr<void> arena_;
  std::vector<Event> events_;
  std::array<std::optional<HostStream>, stream_count> threads_;  // Last, so that they end before the arena.
};

}  // namespace

std::unique_ptr<Device> make_host_device(std::unique_ptr<KernelLibrary> kernels) {
  return std::make_unique<HostDevice>(std::move(kernels));
}

}  // namespace lockstep
