#include "backends/cpu/team.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <limits>

namespace lockstep::cpu {
namespace {

TEST(CpuTeam, RunsEachTaskOnceWhetherItsThreadsAreAwakeOrAsleep) {
  Team team(5);
  std::vector<int> calls(13);
  for (int round = 0; round < 1000; ++round) {
    if (round % 250 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    team.run(std::ssize(calls), [&](int64_t task, Scratch) {
      std::this_thread::yield();
      ++calls[static_cast<size_t>(task)];
    });
    ASSERT_THAT(calls, ::testing::Each(round + 1));
  }
}

TEST(CpuTeam, HasRunEachPieceOnceWhenAnOfferReturns) {
  Team team(5);
  std::atomic<int> wrong = 0;
  for (int round = 0; round < 200; ++round) {
    team.run(1 + round % 6, [&](int64_t task, Scratch scratch) {
      for (int64_t pieces = 0; pieces < 4 + task; ++pieces) {
        std::vector<int> calls(static_cast<size_t>(pieces));
        team.offer(pieces, scratch, [&](int64_t piece, Scratch) {
          std::this_thread::yield();
          ++calls[static_cast<size_t>(piece)];
        });
        if (std::ranges::count(calls, 1) != pieces) ++wrong;
      }
    });
  }
  EXPECT_EQ(wrong, 0);
}

TEST(CpuTeam, GivesOfferedPiecesToIdleThreadsWithScratchOfTheirOwnAndTheSameArithmetic) {
  Team team(2);
  std::atomic<int> taken = 0;
  const auto halve_the_least_normal = [] {
    const volatile float least = std::numeric_limits<float>::min();
    return least / 2;
  };
  for (int round = 0; round < 1000 && taken < 10; ++round) {
    team.run(2, [&](int64_t task, Scratch scratch) {
      if (task != round % 2) return;
      const volatile float expected = halve_the_least_normal();
      const std::byte* own = Scratch(scratch).take(1);
      team.offer(8, scratch, [&](int64_t, Scratch spare) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        const bool is_taken = spare.thread() != scratch.thread();
        taken += is_taken ? 1 : 0;
        EXPECT_EQ(spare.take(1) != own, is_taken);
        EXPECT_EQ(std::bit_cast<uint32_t>(halve_the_least_normal()),
                  std::bit_cast<uint32_t>(float{expected}));
      });
    });
  }
  EXPECT_GE(taken, 10);
}

}  // namespace
}  // namespace lockstep::cpu
