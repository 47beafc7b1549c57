// The table of docs/schedules.md, and the conditions under it.
#include <gtest/gtest.h>

#include "compile/schedules/support.hpp"

namespace lockstep::testing {
namespace {

using enum ScheduleKind;

struct TableRow {
  double bubble;
  double idle;
  double peak;
};

TableRow table_row(const PipelineShape& shape, int64_t micro_batches, StageCost cost) {
  const auto [f, b, w] = cost;
  const auto p = static_cast<double>(shape.ranks);
  const auto m = static_cast<double>(micro_batches);
  const auto v = static_cast<double>(shape.stages_per_rank);
  const auto all_idle = [](double bubble, double peak) { return TableRow{bubble, bubble, peak}; };
  const double pair = f + b + w;
  switch (shape.kind) {
    case gpipe: return all_idle((p - 1) * (f + b + w), m);
    case one_f_one_b: return all_idle((p - 1) * (f + b + w), std::min(p, m));
    case interleaved: return all_idle((p - 1) * (f + b + w) / v, std::min(m, p + (p - 1) / v));
    case zb_h1: return all_idle((p - 1) * (f + b - w), p);
    case zb_h2: return {(p - 1) * (f + b - 2 * w), (p - 1) * std::max(f, f + b - 2 * w), 2 * p - 1};
    case zb_v: return {0, (p - 1) * f / 2, p};
    case dualpipe: return all_idle((p / 2 - 1) * (pair + b - 2 * w), p + 1);
    case dualpipe_v: return all_idle((p - 1) * (pair + b - 2 * w) / 2, p + 0.5);
  }
  return {};
}

bool table_applies(const PipelineShape& shape, int64_t m, StageCost cost) {
  const auto [f, b, w] = cost;
  const int64_t p = shape.ranks;
  switch (shape.kind) {
    case gpipe:
    case one_f_one_b: return true;
    case interleaved: return m % p == 0;
    case zb_h1: return m >= p && w <= std::min(f, b);
    case zb_h2: return m >= 2 * p - 1 && w <= std::min(f, b);
    case zb_v: return m >= 2 * p - 1 && f == b && b == w;
    case dualpipe: return p % 2 == 0 && m % 2 == 0 && m >= 2 * p && f == b && w <= b;
    case dualpipe_v: return m >= 2 * p && f == b && w <= b;
  }
  return false;
}

void expect_table_row(const PipelineShape& shape, int64_t m, StageCost cost) {
  SCOPED_TRACE(
      fmt::format("{}, costs {},{},{}", described(shape, m), cost.forward, cost.backward, cost.weights));
  const Timeline timeline = timeline_of(shape, m, cost);
  const TableRow row = table_row(shape, m, cost);
  EXPECT_NEAR(timeline.work, static_cast<double>(m) * (cost.forward + cost.backward + cost.weights), 1e-9);
  EXPECT_NEAR(timeline.bubble, row.bubble, 1e-9);
  EXPECT_NEAR(timeline.idle(), row.idle, 1e-9);
  EXPECT_NEAR(timeline.peak_activations, row.peak, 1e-9);
}

class ScheduleTable : public ::testing::TestWithParam<ScheduleKind> {};

TEST_P(ScheduleTable, GivesTheBubbleAndThePeak) {
  const std::vector<StageCost> costs{{1, 1, 1}, {4, 4, 1}, {4, 4, 3}, {4, 5, 3},
                                     {5, 4, 3}, {2, 7, 1}, {2, 3, 5}};
  int64_t checked = 0;
  for (const int64_t p : {2, 3, 4, 5, 6, 8, 12}) {
    for (int64_t v = 1; v <= (GetParam() == interleaved ? 4 : 1); ++v) {
      for (int64_t m = 1; m <= 3 * p + 1; ++m) {
        for (const StageCost cost : costs) {
          if (!table_applies({GetParam(), p, v}, m, cost)) continue;
          expect_table_row({GetParam(), p, v}, m, cost);
          ++checked;
        }
      }
    }
  }
  EXPECT_GE(checked, 60);
}

INSTANTIATE_TEST_SUITE_P(, ScheduleTable, ::testing::ValuesIn(schedule_kinds), [](const auto& test) {
  std::string name(name_of(test.param));
  std::ranges::replace(name, '-', '_');
  return name;
});

TEST(TableConditions, InterleavedNeverKeepsMoreMicroBatchesThanThereAre) {
  // p + (p - 1) / v is 5.5, but there are only 4.
  EXPECT_EQ(timeline_of({interleaved, 4, 2}, 4).peak_activations, 4);
}

TEST(TableConditions, InterleavedKeepsItsBubbleForCountsThatDoNotDivideAndPaysInMemory) {
  for (int64_t p = 2; p <= 6; ++p) {
    for (int64_t m = p; m <= 4 * p; ++m) {
      SCOPED_TRACE(described({interleaved, p, 3}, m));
      const Timeline timeline = timeline_of({interleaved, p, 3}, m, {3, 3, 3});
      const int64_t group = ceil_div(m, m / p);
      EXPECT_EQ(timeline.bubble, 3 * (p - 1));
      EXPECT_NEAR(3 * timeline.peak_activations, std::min(3 * m, 2 * group + 2 * p - 1), 1e-9);
    }
  }
}

TEST(TableConditions, AWeightsPhaseLongerThanTheForwardDoesNotShrinkTheBubbleFurther) {
  // For F, B, W = 1, 2, 2 the formulas give 3 and -3. But the first rank's first gradient arrives at
  // pF + (p - 1)B = 10, and until then it has only the forwards that its peak allows: 4, or 7.
  EXPECT_EQ(timeline_of({zb_h1, 4}, 12, {1, 2, 2}).bubble, 10 - 4);
  EXPECT_EQ(timeline_of({zb_h2, 4}, 12, {1, 2, 2}).bubble, 10 - 7);
}

TEST(TableConditions, ZbVHasABubbleOnceTheCostsDiffer) {
  EXPECT_EQ(timeline_of({zb_v, 4}, 12, {10, 10, 7}).bubble, 9);
}

TEST(TableConditions, DualPipesFormulaNeedsFEqualToB) {
  // The formula gives 29 and 26: it counts B twice and F once, and this order does the opposite.
  EXPECT_EQ(timeline_of({dualpipe, 4}, 8, {10, 13, 7}).bubble, 26);
  EXPECT_EQ(timeline_of({dualpipe, 4}, 8, {13, 10, 7}).bubble, 29);
  EXPECT_EQ(timeline_of({dualpipe_v, 2}, 4, {10, 13, 7}).bubble, 26 / 2.0);
  EXPECT_EQ(timeline_of({dualpipe_v, 2}, 4, {13, 10, 7}).bubble, 29 / 2.0);
}

TEST(TableConditions, TooFewMicroBatchesNeverRaiseThePeak) {
  for (const ScheduleKind kind : {zb_h1, zb_h2, zb_v, dualpipe, dualpipe_v}) {
    for (int64_t m = 2; m <= 13; ++m) {
      EXPECT_LE(timeline_of({kind, 6}, m).peak_activations, table_row({kind, 6}, m, {}).peak)
          << described({kind, 6}, m);
    }
  }
}

}  // namespace
TEST(Timeline, HasATransferOnGpipesCriticalPathOnlyOnceInEachDirection) {
  const PipelineShape shape{ScheduleKind::gpipe, 4};
  EXPECT_EQ(simulate(schedule_of(shape, 8), equal_stage_costs(shape), 0.25).step_time,
            timeline_of(shape, 8).step_time + 2 * 3 * 0.25);
}

}  // namespace lockstep::testing
