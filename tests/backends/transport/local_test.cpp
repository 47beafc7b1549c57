#include "backends/local/local.hpp"

#include <gmock/gmock.h>
#include <pthread.h>

#include <atomic>

#include "backends/collectives/benchmark.hpp"
#include "backends/transport/mishaps.hpp"
#include "backends/transport/ranks.hpp"
#include "base/error.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using transfers::Algorithm;
using transfers::Kind;

TEST(LocalRanks, EndWithOneErrorAfterAnyMishap) {
  for (const Mishap& mishap : mishaps) {
    try {
      run_local_ranks(3, [&](Transport& transport) { stage_mishap(mishap.name, transport); });
      ADD_FAILURE() << mishap.name;
    } catch (const std::exception& error) {
      EXPECT_EQ(error.what(), mishap.message) << mishap.name;
      EXPECT_EQ(dynamic_cast<const InputError*>(&error) != nullptr, mishap.exit_code == 2) << mishap.name;
    }
  }
}

TEST(LocalRanks, FailIfAThreadCannotStart) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  pthread_setattr_default_np(&impossible);
  EXPECT_THAT([] { run_local_ranks(3, [](Transport& transport) { open_everyone(transport)->barrier(); }); },
              ThrowsMessage<RunError>(HasSubstr("cannot start a thread for rank 1 of 3")));
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
}

TEST(LocalRanks, LeaveABarrierOnlyWhenAllHaveCome) {
  std::atomic<int64_t> arrivals = 0;
  run_local_ranks(7, [&](Transport& transport) {
    const auto group = open_everyone(transport);
    for (int64_t round = 1; round <= 50; ++round) {
      ++arrivals;
      group->barrier();
      EXPECT_GE(arrivals, 7 * round);
    }
  });
}

TEST(LocalRanks, SumInsideEachNodeFirst) {
  const auto total_on = [](const std::vector<int64_t>& nodes) {
    std::array addends{1.0F, 0x1p24F, 1.0F, -0x1p24F};
    run_local_ranks_on(nodes, [&](Transport& transport) {
      open_everyone(transport)->all_reduce(DType::fp32, bytes_of(addends).subspan(4 * transport.rank(), 4));
    });
    return addends[0];
  };
  EXPECT_EQ(total_on({0, 0, 0, 0}), 0);
  EXPECT_EQ(total_on({0, 1, 0, 1}), 2);
}

TEST(APlan, ListsItsTransfersAndTotals) {
  const std::vector<int64_t> nodes{0, 0, 1};
  const std::vector<int64_t> bounds{0, 8, 8, 12};
  EXPECT_EQ(listing_of(plan_collective(Kind::reduce_scatter, Algorithm::ring, bounds, nodes), nodes),
            "step 1\n"
            "  0 -> 1  add          4 B  [8, 12)\n"
            "  1 -> 2  add          8 B  [0, 8)  across nodes\n"
            "step 2\n"
            "  1 -> 2  add          4 B  [8, 12)  across nodes\n"
            "  2 -> 0  add          8 B  [0, 8)  across nodes\n"
            "steps                     2\n"
            "transfers                 4\n"
            "sent in all               24 B\n"
            "sent by the busiest rank  12 B\n"
            "leaving the busiest node  12 B\n");
}

TEST(APlan, HasTheTextbookStepsAndTraffic) {
  const std::vector<int64_t> nodes{0, 0, 0, 0, 1, 1, 1, 1};
  std::vector<int64_t> bounds(9);
  transfers::split_evenly(800, 4, bounds);
  const auto expect = [&](Algorithm algorithm, size_t steps, int64_t leaving_a_node) {
    const auto plan = plan_collective(Kind::all_reduce, algorithm, bounds, nodes);
    EXPECT_EQ(plan.size(), steps);
    EXPECT_THAT(traffic_of(plan, nodes).sent_by_member, ::testing::Each(1400));
    EXPECT_EQ(traffic_of(plan, nodes).most_leaving_a_node, leaving_a_node);
  };
  expect(Algorithm::ring, 14, 1400);
  expect(Algorithm::direct, 2, 3200);
  expect(Algorithm::two_level, 4, 800);
}

TEST(TheBenchmark, ScalesBusBandwidthAsNcclTestsDoes) {
  using enum collectives::Operation;
  run_local_ranks(4, [](Transport& transport) {
    for (const auto& [operation, factor] : {std::pair{all_reduce, 1.5},
                                            {reduce_scatter, 0.75},
                                            {all_gather, 0.75},
                                            {all_to_all, 0.75},
                                            {broadcast, 1},
                                            {reduce, 1},
                                            {send_receive, 1}}) {
      const collectives::Measurement measured =
          collectives::measure(transport, {operation, 1004, std::nullopt, {}});
      EXPECT_DOUBLE_EQ(measured.algorithm_bandwidth * measured.seconds, 1004);
      EXPECT_DOUBLE_EQ(measured.bus_bandwidth, factor * measured.algorithm_bandwidth);
    }
  });
}

}  // namespace
}  // namespace lockstep::testing
