#include <atomic>
#include <cstdlib>
#include <new>

#include "train/workshop.hpp"

// A program of its own, because it replaces operator new.

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace lockstep::testing {
namespace {

TEST(AStep, AllocatesNothing) {
  const Workshop shop;
  shop.folder.write("train.txt", std::string(100'000, 'x'));
  // oneDNN allocates inside its own products, so this counts the whole trainer around the reference kernels.
  const auto allocations_of = [&](const std::string& steps) {
    const int64_t before = allocations;
    shop.train(steps,
               {"train.steps=" + steps, "train.device=reference", "train.global_batch=4", "parallel.dp=2"});
    return allocations - before;
  };
  allocations_of("10");  // Whatever is set up once in a process.
  EXPECT_LT(allocations_of("99") - allocations_of("11"), 8) << "88 more steps";
}

}  // namespace
}  // namespace lockstep::testing
