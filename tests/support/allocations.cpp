#include "support/allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

thread_local int64_t new_calls_here = 0;
std::atomic<int64_t> new_calls_anywhere = 0;

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++new_calls_here;
  // Relaxed, so that it hides no race from a sanitizer.
  new_calls_anywhere.fetch_add(1, std::memory_order_relaxed);
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace lockstep::testing {

int64_t allocations_by_this_thread() { return new_calls_here; }
int64_t allocations_by_all_threads() { return new_calls_anywhere; }

}  // namespace lockstep::testing
