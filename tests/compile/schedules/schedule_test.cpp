#include <gmock/gmock.h>

#include <map>

#include "compile/schedules/support.hpp"

namespace lockstep::testing {
namespace {

using Work = Action::Work;
using ::testing::HasSubstr;
using ::testing::Optional;

/// The micro-batches of one stage on one rank, in the order in which F, B and W take them.
struct Visits {
  std::vector<int64_t> forward;
  std::vector<int64_t> backward;
  std::vector<int64_t> weights;
};

std::map<int64_t, Visits> visits_by_stage(const std::vector<Action>& actions) {
  std::map<int64_t, Visits> stages;
  for (const Action& action : actions) {
    Visits& visits = stages[static_cast<int64_t>(action.stage)];
    const bool both = action.work == Work::backward_and_weights;
    if (action.work == Work::forward) visits.forward.push_back(action.micro_batch);
    if (action.work == Work::backward || both) visits.backward.push_back(action.micro_batch);
    if (action.work == Work::weights || both) visits.weights.push_back(action.micro_batch);
    if (visits.weights.size() > visits.backward.size() || visits.backward.size() > visits.forward.size()) {
      ADD_FAILURE() << "F, B and W are out of order in stage " << action.stage;
    }
  }
  return stages;
}

/// What the documents say that each stage of a rank takes.
std::map<int64_t, std::vector<int64_t>> expected_visits(const PipelineShape& shape, int64_t rank,
                                                        int64_t micro_batches, bool from_both_ends) {
  std::map<int64_t, std::vector<int64_t>> stages;
  for (int64_t stage = 0; stage < stage_count(shape); ++stage) {
    const int64_t holder = rank_of_stage(shape, stage);
    for (int64_t i = 0; i < micro_batches; ++i) {
      if (rank == (from_both_ends && i % 2 == 1 ? shape.ranks - 1 - holder : holder))
        stages[stage].push_back(i);
    }
  }
  return stages;
}

void expect_sound_pairs(const std::vector<Action>& actions) {
  for (size_t i = 0; i < actions.size(); ++i) {
    if (!actions[i].paired) continue;
    EXPECT_EQ(actions[i].work, Work::forward);
    EXPECT_EQ(actions.at(i + 1).work, Work::backward_and_weights);
    EXPECT_NE(actions.at(i + 1).micro_batch, actions[i].micro_batch);
  }
}

void expect_each_once(const PipelineShape& shape, const Schedule& schedule, bool trains) {
  ASSERT_EQ(std::ssize(schedule.actions), shape.ranks);
  for (int64_t rank = 0; rank < shape.ranks; ++rank) {
    const auto expected =
        expected_visits(shape, rank, schedule.micro_batches, trains && shape.kind == ScheduleKind::dualpipe);
    const std::map<int64_t, Visits> stages = visits_by_stage(schedule.actions[rank]);
    ASSERT_EQ(stages.size(), expected.size());
    for (const auto& [stage, visits] : stages) {
      EXPECT_EQ(visits.forward, expected.at(stage));
      EXPECT_EQ(visits.backward, trains ? visits.forward : std::vector<int64_t>());
      EXPECT_EQ(visits.weights, visits.backward);
    }
    expect_sound_pairs(schedule.actions[rank]);
  }
  // It aborts on a deadlock.
  const Timeline timeline = simulate(schedule, equal_stage_costs(shape));
  EXPECT_NEAR(timeline.work, static_cast<double>((trains ? 3 : 1) * schedule.micro_batches), 1e-6);
}

void expect_sound_schedules(const PipelineShape& shape, int64_t micro_batches) {
  SCOPED_TRACE(described(shape, micro_batches));
  expect_each_once(shape, forward_schedule(shape, std::vector<Range>(stage_count(shape)), micro_batches),
                   false);
  const bool is_refused =
      shape.kind == ScheduleKind::dualpipe && shape.ranks > 1 && (shape.ranks % 2 == 1 || micro_batches == 1);
  ASSERT_EQ(objection_to(shape, micro_batches).has_value(), is_refused);
  if (!is_refused) expect_each_once(shape, schedule_of(shape, micro_batches), true);
}

TEST(Schedules, EverySmallShapeDoesEachPieceOfWorkOnceInOrderAndFinishes) {
  for (const ScheduleKind kind : schedule_kinds) {
    for (int64_t p = 1; p <= 6; ++p) {
      for (int64_t m = 1; m <= 2 * p + 3; ++m) expect_sound_schedules({kind, p, 3}, m);
    }
  }
}

TEST(Schedules, RandomShapesDoEachPieceOfWorkOnceInOrderAndFinish) {
  Dice dice("shapes");
  for (int trial = 0; trial < 200; ++trial) {
    const PipelineShape shape = dice.shape(16);
    expect_sound_schedules(shape, dice.from(1, 4 * shape.ranks));
  }
}

TEST(Schedules, FewerMicroBatchesThanStagesRun) {
  EXPECT_EQ(timeline_of({ScheduleKind::one_f_one_b, 4}, 1).step_time, 12);
  EXPECT_EQ(timeline_of({ScheduleKind::interleaved, 512, 2}, 1).step_time, 3 * 512);
}

TEST(Schedules, OneRankAccumulatesWhateverTheKind) {
  for (const ScheduleKind kind : schedule_kinds) {
    const Schedule schedule = training_schedule({kind, 1, 3}, {{0, 7}}, 2);
    EXPECT_THAT(schedule.stages, ::testing::ElementsAre(Range{0, 7}));
    const auto is = [](Work work, int64_t i) { return ::testing::FieldsAre(work, 0, i, false); };
    EXPECT_THAT(schedule.actions.at(0),
                ::testing::ElementsAre(is(Work::forward, 0), is(Work::backward_and_weights, 0),
                                       is(Work::forward, 1), is(Work::backward_and_weights, 1)));
  }
}

TEST(Schedules, StagesGoRoundTheRanksOrOutAndBack) {
  const auto ranks_of = [](const PipelineShape& shape) {
    std::vector<int64_t> ranks(stage_count(shape));
    for (int64_t stage = 0; stage < std::ssize(ranks); ++stage) ranks[stage] = rank_of_stage(shape, stage);
    return ranks;
  };
  EXPECT_THAT(ranks_of({ScheduleKind::zb_h1, 3, 2}), ::testing::ElementsAre(0, 1, 2));
  EXPECT_THAT(ranks_of({ScheduleKind::interleaved, 3, 2}), ::testing::ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(ranks_of({ScheduleKind::zb_v, 3}), ::testing::ElementsAre(0, 1, 2, 2, 1, 0));
  EXPECT_THAT(ranks_of({ScheduleKind::dualpipe_v, 3}), ::testing::ElementsAre(0, 1, 2, 2, 1, 0));
}

TEST(Schedules, DualPipePairsEveryForwardOnceItIsFull) {
  for (const ScheduleKind kind : {ScheduleKind::dualpipe, ScheduleKind::dualpipe_v}) {
    const auto lone_forwards = [&](int64_t micro_batches, int64_t rank) {
      return std::ranges::count_if(
          schedule_of({kind, 4}, micro_batches).actions[rank],
          [](const Action& action) { return action.work == Work::forward && !action.paired; });
    };
    for (int64_t rank = 0; rank < 4; ++rank) EXPECT_EQ(lone_forwards(40, rank), lone_forwards(8, rank));
  }
}

TEST(Schedules, AnObjectionShowsItsArithmetic) {
  EXPECT_THAT(objection_to({ScheduleKind::dualpipe, 5}, 10),
              Optional(HasSubstr("rank 2 would hold stage 2 twice")));
  EXPECT_THAT(objection_to({ScheduleKind::dualpipe, 4}, 1), Optional(HasSubstr("at least 2 micro-batches")));
  EXPECT_THAT(objection_to({ScheduleKind::interleaved, 4, 0}, 8), Optional(HasSubstr("4, 0 and 8")));
  EXPECT_THAT(objection_to({ScheduleKind::gpipe, 4}, 0), Optional(HasSubstr("4, 4 and 0")));
}

TEST(Schedules, ForwardsAloneIdleOnlyWhileThePipelineFillsAndKeepNothing) {
  for (const ScheduleKind kind : schedule_kinds) {
    const PipelineShape shape{kind, 4, 3};
    const int64_t stages = stage_count(shape);
    const Timeline timeline =
        simulate(forward_schedule(shape, std::vector<Range>(stages), 21), std::vector<StageCost>(stages));
    EXPECT_LE(timeline.idle(), 2 * (4 - 1)) << name_of(kind);
    EXPECT_EQ(timeline.peak_activations, 0);
  }
}

TEST(Simulation, APairWaitsForBothInputsAndHoldsBackBothResults) {
  const Schedule schedule{std::vector<Range>(2),
                          2,
                          {{{Work::forward, 0, 0},
                            {Work::forward, 0, 1, true},
                            {Work::backward, 0, 0},
                            {Work::weights, 0, 0},
                            {Work::backward_and_weights, 0, 1}},
                           {{Work::forward, 1, 0},
                            {Work::backward_and_weights, 1, 0},
                            {Work::forward, 1, 1},
                            {Work::backward_and_weights, 1, 1}}}};
  const Timeline timeline = simulate(schedule, std::vector<StageCost>{{1, 2, 4}, {10, 20, 40}});
  using ::testing::FieldsAre;
  EXPECT_THAT(timeline.actions[0],
              ::testing::ElementsAre(FieldsAre(0, 1), FieldsAre(71, 74), FieldsAre(71, 74), FieldsAre(74, 78),
                                     FieldsAre(144, 150)));
  EXPECT_THAT(timeline.actions[1][2], FieldsAre(74, 84));
}

TEST(SimulationDeathTest, ADeadlockNamesTheRankThatWaits) {
  Schedule schedule = schedule_of({ScheduleKind::one_f_one_b, 2}, 2);
  std::swap(schedule.actions[1][0], schedule.actions[1][1]);
  EXPECT_DEATH(simulate(schedule, std::vector<StageCost>(2)), "deadlocks: rank 0 .* stage 0, micro-batch 0");
}

}  // namespace
}  // namespace lockstep::testing
