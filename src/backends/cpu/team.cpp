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

Team::Team(int threads) : queues_(static_cast<size_t>(threads)), offers_(static_cast<size_t>(threads)) {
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

void Team::Queue::fill(Range indices) {
  next.store(indices.begin, std::memory_order_relaxed);
  end = indices.end;
}

bool Team::Queue::drain(const Work& work, Scratch scratch) {
  bool worked = false;
  while (next.load(std::memory_order_relaxed) < end) {
    const int64_t index = next.fetch_add(1, std::memory_order_relaxed);
    if (index >= end) break;
    work.call(work.task, index, scratch);
    worked = true;
  }
  return worked;
}

Scratch Team::scratch_of(int thread) const {
  return {thread, common_ + common_bytes + thread * Scratch::capacity_bytes};
}

void Team::run_erased(int64_t tasks, Work given) {
  work_ = given;
  owners_ = static_cast<int>(std::min<int64_t>(threads(), tasks));
  for (int owner = 0; owner < owners_; ++owner)
    queues_[static_cast<size_t>(owner)].fill(part_of({0, tasks}, owners_, owner));
  if (owners_ <= 1) {
    work(0);
    return;
  }
  gate_.open = true;
  ++runs_;
  if (asleep_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  work(0);
  gate_.open = false;
  while (gate_.inside > 0) {
    if (!take_offers(0)) std::this_thread::yield();
  }
}

void Team::offer_erased(int64_t pieces, Work given, Scratch scratch) {
  Offer& own = offers_[static_cast<size_t>(scratch.thread())];
  own.work = given;
  own.pieces.fill({0, pieces});
  if (pieces <= 1 || threads() == 1) {
    own.pieces.drain(given, scratch);
    return;
  }
  own.gate.open = true;
  own.pieces.drain(given, scratch);
  own.gate.open = false;
  while (own.gate.inside > 0) std::this_thread::yield();
}

// Each thread starts on its own part of the tasks, so that from op to op it meets the tokens that are still
// in its cache, and then helps the others.
void Team::work(int thread) {
  if (thread >= owners_) return;
  [[maybe_unused]] const FlushDenormals flush;
  for (int offset = 0; offset < owners_; ++offset)
    queues_[static_cast<size_t>((thread + offset) % owners_)].drain(work_, scratch_of(thread));
}

// A thread that only looks for offers is outside the run's gate, so the run does not wait for it.
bool Team::take_offers(int thread) {
  for (int offset = 1; offset < threads(); ++offset) {
    Offer& other = offers_[static_cast<size_t>((thread + offset) % threads())];
    if (!other.gate.open) continue;
    [[maybe_unused]] const FlushDenormals flush;
    ++other.gate.inside;
    const bool worked = other.gate.open && other.pieces.drain(other.work, scratch_of(thread));
    --other.gate.inside;
    if (worked) return true;
  }
  return false;
}

void Team::assist(int thread, const std::stop_token& stop) {
  // Longer than the gaps between a step's ops, since waking a thread takes as long as a small one.
  constexpr std::chrono::milliseconds patience(2);
  keep_onednn_on_this_thread();
  int64_t seen = 0;
  const auto called = [&] { return runs_ != seen || stop.stop_requested(); };
  while (!stop.stop_requested()) {
    auto idle_since = std::chrono::steady_clock::now();
    while (!called() && std::chrono::steady_clock::now() < idle_since + patience) {
      if (take_offers(thread)) {
        idle_since = std::chrono::steady_clock::now();
      } else {
        std::this_thread::yield();
      }
    }
    if (!called()) {
      std::unique_lock lock(mutex_);
      ++asleep_;
      wake_.wait(lock, stop, called);
      --asleep_;
    }
    seen = runs_;
    ++gate_.inside;
    if (gate_.open) work(thread);
    --gate_.inside;
  }
}

}  // namespace lockstep::cpu
