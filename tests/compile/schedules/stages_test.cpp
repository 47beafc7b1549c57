#include "compile/schedules/stages.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <numeric>

#include "compile/schedules/support.hpp"

namespace lockstep::testing {
namespace {

std::vector<double> model_costs(double embedding, int64_t layers, double head, double layer = 1) {
  std::vector<double> costs(layers + 2, layer);
  costs.front() = embedding;
  costs.back() = head;
  return costs;
}

/// Also checks that the stages are not empty, and hold every section once.
std::vector<int64_t> stage_sizes(const std::vector<double>& costs, const PipelineShape& shape) {
  std::vector<int64_t> sizes;
  int64_t next = 0;
  for (const Range stage : balanced_stages(costs, shape)) {
    EXPECT_EQ(stage.begin, next);
    EXPECT_FALSE(stage.empty());
    next = stage.end;
    sizes.push_back(stage.size());
  }
  EXPECT_EQ(next, std::ssize(costs));
  EXPECT_EQ(std::ssize(sizes), stage_count(shape));
  return sizes;
}

/// The busiest stage's cost, and the sum of the squares of all.
std::pair<double, double> unevenness(const std::vector<double>& costs, const std::vector<int64_t>& sizes) {
  std::pair<double, double> result;
  auto next = costs.begin();
  for (const int64_t size : sizes) {
    const double cost = std::accumulate(next, next + size, 0.0);
    result = {std::max(result.first, cost), result.second + cost * cost};
    next += size;
  }
  return result;
}

std::pair<double, double> least_unevenness(const std::vector<double>& costs, int64_t stages) {
  std::pair<double, double> least{1e30, 0};
  for (uint32_t cuts = 0; cuts < 1U << (costs.size() - 1); ++cuts) {
    if (std::popcount(cuts) != stages - 1) continue;
    std::vector<int64_t> sizes{1};
    for (size_t i = 0; i + 1 < costs.size(); ++i) {
      if ((cuts >> i) % 2 == 1) sizes.push_back(0);
      ++sizes.back();
    }
    least = std::min(least, unevenness(costs, sizes));
  }
  return least;
}

TEST(BalancedStages, NoOtherCutHasALighterBusiestStageOrIsMoreEven) {
  Dice dice("costs");
  for (int trial = 0; trial < 400; ++trial) {
    const PipelineShape shape = dice.shape(3);
    std::vector<double> costs(dice.from(stage_count(shape), 12));
    const int64_t most = trial % 2 == 0 ? 2 : 30;
    for (double& cost : costs) cost = static_cast<double>(dice.from(0, most));
    EXPECT_EQ(unevenness(costs, stage_sizes(costs, shape)), least_unevenness(costs, stage_count(shape)))
        << ::testing::PrintToString(costs) << described(shape, trial);
  }
}

TEST(BalancedStages, LayersThatDoNotDivideAreAllPlacedAndLaterStagesTakeTheRest) {
  EXPECT_THAT(stage_sizes(model_costs(0, 3, 0), {.ranks = 2}), ::testing::ElementsAre(1 + 1, 2 + 1));
  EXPECT_THAT(stage_sizes(model_costs(0, 30, 0), {.ranks = 4}), ::testing::ElementsAre(1 + 7, 7, 8, 8 + 1));
}

TEST(BalancedStages, AHeavyHeadStandsAloneAndTheRestStayEven) {
  EXPECT_THAT(stage_sizes(model_costs(0.01, 9, 20), {.ranks = 4}), ::testing::ElementsAre(1 + 3, 3, 3, 1));
}

TEST(BalancedStages, ThereMayBeAStageForEverySection) {
  EXPECT_THAT(stage_sizes(model_costs(0, 2, 5), {.ranks = 4}), ::testing::ElementsAre(1, 1, 1, 1));
}

TEST(BalancedStages, RanksWithSeveralStagesGetEquallyManyLayersToWithinOne) {
  for (const ScheduleKind kind : {ScheduleKind::interleaved, ScheduleKind::zb_v, ScheduleKind::dualpipe}) {
    const PipelineShape shape{kind, 6, 3};
    for (int64_t sections = stage_count(shape); sections < 60; ++sections) {
      const std::vector<int64_t> sizes = stage_sizes(std::vector<double>(sections, 3.7e11), shape);
      std::vector<int64_t> totals(shape.ranks);
      for (int64_t stage = 0; stage < std::ssize(sizes); ++stage) {
        totals[rank_of_stage(shape, stage)] += sizes[stage];
        if (kind == ScheduleKind::dualpipe) totals[shape.ranks - 1 - stage] += sizes[stage];
      }
      EXPECT_LE(std::ranges::max(totals) - std::ranges::min(totals), 1) << described(shape, sections);
    }
  }
}

TEST(BalancedStages, TheLargestModelIsCutIntoTheMostStages) {
  const std::vector<double> costs = model_costs(0.01, 4096, 2.5);
  EXPECT_EQ(unevenness(costs, stage_sizes(costs, {ScheduleKind::zb_v, 256})).first, 9);
}

}  // namespace
}  // namespace lockstep::testing
