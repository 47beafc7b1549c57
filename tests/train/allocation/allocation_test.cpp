#include "support/allocations.hpp"
#include "train/workshop.hpp"

// A program of its own, because counting replaces operator new.

namespace lockstep::testing {
namespace {

TEST(AStep, AllocatesNothing) {
  const Workshop shop;
  shop.folder.write("train.txt", std::string(100'000, 'x'));
  // oneDNN allocates inside its own products, so this counts the whole trainer around the reference kernels.
  const auto allocations_of = [&](const std::string& steps) {
    const int64_t before = allocations_by_all_threads();
    shop.train(steps,
               {"train.steps=" + steps, "train.device=reference", "train.global_batch=4", "parallel.dp=2"});
    return allocations_by_all_threads() - before;
  };
  allocations_of("10");  // Whatever is set up once in a process.
  EXPECT_LT(allocations_of("99") - allocations_of("11"), 8) << "88 more steps";
}

}  // namespace
}  // namespace lockstep::testing
