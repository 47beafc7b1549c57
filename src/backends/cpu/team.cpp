#include "backends/cpu/team.hpp"

#include <omp.h>
#include <sys/mman.h>

#include <cerrno>
#include <chrono>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/file.hpp"

namespace lockstep::cpu {
namespace {

/// On x86 an operation on a denormal number can take a hundred cycles, and both small probabilities and
/// decaying moments pass through that range.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | flush_to_zero | denormals_are_zero); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned flush_to_zero = 0x8000;
  static constexpr unsigned denormals_are_zero = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

/// oneDNN plans a product for as many threads as OpenMP allows the caller, and starts them.
void keep_onednn_on_this_thread() { omp_set_num_threads(1); }

}  // namespace

Team::Team(int threads) : queues_(static_cast<size_t>(threads)) {
  LOCKSTEP_CHECK(threads > 0, "a team of {} threads", threads);
  keep_onednn_on_this_thread();

  constexpr size_t huge_page_bytes = size_t{2} << 20;
  const auto wanted = static_cast<size_t>(common_bytes + threads * Scratch::capacity_bytes);
  size_t size = wanted + huge_page_bytes;
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    refuse("the system refuses scratch memory for {} threads: {}. Use fewer, or raise the limit (ulimit -v).",
           threads, system_reason(errno));
  }
  pages_ = {start, [size](void* pages) { ::munmap(pages, size); }};
  // Only on huge pages does a packed block spread evenly over the second-level cache.
  common_ = static_cast<std::byte*>(std::align(huge_page_bytes, wanted, start, size));
  ::madvise(common_, wanted, MADV_HUGEPAGE);

  for (int thread = 1; thread < threads; ++thread) {
    assistants_.emplace_back([this, thread](const std::stop_token& stop) { assist(thread, stop); });
  }
}

void Team::run_erased(int64_t tasks, const void* task, Call call) {
  task_ = task;
  call_ = call;
  owners_ = static_cast<int>(std::min<int64_t>(threads(), tasks));
  for (int owner = 0; owner < owners_; ++owner) {
    const Range own = part_of({0, tasks}, owners_, owner);
    Queue& queue = queues_[static_cast<size_t>(owner)];
    queue.next.store(own.begin, std::memory_order_relaxed);
    queue.end = own.end;
  }
  if (owners_ <= 1) {
    work(0);
    return;
  }
  open_ = true;
  ++runs_;
  if (asleep_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  work(0);
  open_ = false;
  while (joined_ > 0) std::this_thread::yield();
}

// Each thread starts on its own part of the tasks, so that from op to op it meets the tokens that are still
// in its cache, and then helps the others.
void Team::work(int thread) {
  if (thread >= owners_) return;
  [[maybe_unused]] const FlushDenormals flush;
  const Scratch scratch(thread, common_ + common_bytes + thread * Scratch::capacity_bytes);
  for (int offset = 0; offset < owners_; ++offset) {
    Queue& queue = queues_[static_cast<size_t>((thread + offset) % owners_)];
    while (queue.next.load(std::memory_order_relaxed) < queue.end) {
      const int64_t index = queue.next.fetch_add(1, std::memory_order_relaxed);
      if (index < queue.end) call_(task_, index, scratch);
    }
  }
}

void Team::assist(int thread, const std::stop_token& stop) {
  // Longer than the gaps between a step's ops, since waking a thread takes as long as a small one.
  constexpr std::chrono::milliseconds patience(2);
  keep_onednn_on_this_thread();
  int64_t seen = 0;
  const auto called = [&] { return runs_ != seen || stop.stop_requested(); };
  while (!stop.stop_requested()) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!called() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    if (!called()) {
      std::unique_lock lock(mutex_);
      ++asleep_;
      wake_.wait(lock, stop, called);
      --asleep_;
    }
    seen = runs_;
    ++joined_;
    if (open_) work(thread);
    --joined_;
  }
}

}  // namespace lockstep::cpu
