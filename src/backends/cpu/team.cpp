#include "backends/cpu/team.hpp"

#include <omp.h>
#include <sys/mman.h>

#include <cerrno>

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

}  // namespace

Team::Team(int threads) : queues_(static_cast<size_t>(threads)) {
  LOCKSTEP_CHECK(threads > 0, "a team of {} threads", threads);
  // oneDNN plans a product for this many threads, and starts them. Our own regions name their size.
  omp_set_num_threads(1);

  constexpr size_t huge_page_bytes = size_t{2} << 20;
  const auto wanted = static_cast<size_t>(threads * Scratch::capacity_bytes);
  size_t size = wanted + huge_page_bytes;
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    refuse("the system refuses scratch memory for {} threads: {}. Use fewer, or raise the limit (ulimit -v).",
           threads, system_reason(errno));
  }
  pages_ = {start, [size](void* pages) { ::munmap(pages, size); }};
  // Only on huge pages does a packed block spread evenly over the second-level cache.
  scratch_ = static_cast<std::byte*>(std::align(huge_page_bytes, wanted, start, size));
  ::madvise(scratch_, wanted, MADV_HUGEPAGE);
}

// Each thread starts on its own run of the tasks, so that from op to op it meets the tokens that are still
// in its cache, and then helps the others.
void Team::run_erased(int64_t tasks, const void* task, Call call) {
  const int owners = static_cast<int>(std::min<int64_t>(threads(), tasks));
  for (int owner = 0; owner < owners; ++owner) {
    const Range own = part_of({0, tasks}, owners, owner);
    Queue& queue = queues_[static_cast<size_t>(owner)];
    queue.next.store(own.begin, std::memory_order_relaxed);
    queue.end = own.end;
  }
  const auto work = [&](int thread) {
    [[maybe_unused]] const FlushDenormals flush;
    const Scratch scratch(thread, scratch_ + thread * Scratch::capacity_bytes);
    for (int offset = 0; offset < owners; ++offset) {
      Queue& queue = queues_[static_cast<size_t>((thread + offset) % owners)];
      while (queue.next.load(std::memory_order_relaxed) < queue.end) {
        const int64_t index = queue.next.fetch_add(1, std::memory_order_relaxed);
        if (index < queue.end) call(task, index, scratch);
      }
    }
  };
  if (owners <= 1) {
    work(0);
    return;
  }
  // Always the whole team: OpenMP ends the threads that a smaller region leaves out.
#pragma omp parallel num_threads(threads())
  if (const int thread = omp_get_thread_num(); thread < owners) work(thread);
}

}  // namespace lockstep::cpu
