#include "launch/arrangement.hpp"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <random>

#include "launch/memory.hpp"
#include "launch/small_run.hpp"
#include "support/recording_log.hpp"
#include "train/platform/layout.hpp"
#include "train/settings/steps.hpp"

namespace lockstep::launch {
namespace {

class Arranging : public ::testing::Test, protected SmallRun {
 protected:
  /// "a:8, b:4 parallel.dp=12", and "other bits" if so.
  std::string choice(const Sets& sets, std::string_view home, const Hosts& room) const {
    const std::optional<Arrangement> found = arrange(settings(sets), hosts_with(home), room, memory);
    if (!found) return "none";
    std::string text = describe(found->hosts);
    for (const std::string& set : found->sets) text += " " + set;
    return found->keeps_bits ? text : text + " other bits";
  }

  MemoryRule memory = [](const Settings& run) { return std::vector<int64_t>(run.parallel.pp, 100); };
};

TEST_F(Arranging, SparesStandInAndNothingElseChanges) {
  EXPECT_EQ(choice({}, "a:4,b:4", hosts_with("b:4,c:4,d:4")), "b:4, c:4");
  EXPECT_EQ(choice({"parallel.pp=4"}, "a:4,b:4", hosts_with("b:4,c:2,d:2")), "b:4, c:2, d:2");
}

TEST_F(Arranging, DpFallsToWhatDividesEverySizeOfTheBatchAndRanksAreSpreadEvenly) {
  EXPECT_EQ(choice({}, "a:8,b:8,c:8", hosts_with("a:8,c:8")), "a:6, c:6 parallel.dp=12");
  EXPECT_EQ(choice({"train.micro_batch=2"}, "a:4,b:4,c:4", hosts_with("a:4,c:4")), "a:3, c:3 parallel.dp=6");
  EXPECT_EQ(choice({"train.global_batch=[[1, 9], [5, 18]]"}, "a:3,b:3,c:3", hosts_with("a:3,b:3")),
            "a:3 parallel.dp=3");
}

TEST_F(Arranging, APipelineShortensAndWhatDependedOnItsLengthFollows) {
  EXPECT_EQ(choice({"parallel.pp=4", "parallel.stage_layers=[1,2,2,3]"}, "a,b,c,d", hosts_with("a,b,d")),
            "a:1, b:1, d:1 parallel.stage_layers=[] parallel.pp=3");
  EXPECT_EQ(choice({"parallel.pp=4", "parallel.schedule=dualpipe"}, "a,b,c,d", hosts_with("a,b,d")),
            "a:1, b:1, d:1 parallel.pp=3 parallel.schedule=1f1b");
  EXPECT_EQ(choice({"parallel.zero_group=4"}, "a:4,b:4", hosts_with("a:4,c:2")),
            "a:4, c:2 parallel.dp=6 parallel.zero_group=3");
}

TEST_F(Arranging, RanksThatShareSumsStayOnOneHostEvenIfFewerCanThenRun) {
  EXPECT_EQ(choice({"parallel.tp=4"}, "a:4,b:4", hosts_with("b:4,c:2,d:2")), "b:4 parallel.dp=1");
  EXPECT_EQ(choice({"parallel.tp=4", "train.exact=false"}, "a:4,b:4", hosts_with("b:4,c:2,d:2")),
            "b:4, c:2, d:2 other bits");
  EXPECT_EQ(choice({"parallel.ep=4"}, "a:4,b:4,c:4", hosts_with("a:4,d:3")), "a:4 parallel.dp=4");
}

TEST_F(Arranging, DegreesThatChangeBitsFallOnlyWhenNothingElseWillDo) {
  EXPECT_EQ(choice({"parallel.tp=4"}, "a:4", hosts_with("c:2,d:2")), "c:2, d:2 other bits");
  EXPECT_EQ(choice({"parallel.tp=4"}, "a:2,b:2", hosts_with("a:2")), "a:2 parallel.tp=2 other bits");
  EXPECT_EQ(choice({"parallel.ep=4"}, "a:2,b:2", hosts_with("a:2")),
            "a:2 parallel.dp=2 parallel.ep=2 other bits");
}

TEST_F(Arranging, ALayoutMustFitInMemoryIfNeedBeByShardingAndRecomputing) {
  memory = [](const Settings& run) {
    const int64_t state = run.parallel.zero == 3 ? 60 / run.parallel.dp.value() : 60;
    return std::vector{state + (run.train.recompute == TrainSettings::Recompute::full ? 10 : 40)};
  };
  EXPECT_EQ(choice({}, "a,b,c", hosts_with("a,b", 100)), "a:1, b:1 parallel.dp=2");
  EXPECT_EQ(choice({}, "a,b,c", hosts_with("a,b", 70)), "a:1, b:1 parallel.dp=2 parallel.zero=3");
  EXPECT_EQ(choice({}, "a,b,c", hosts_with("a,b", 40)),
            "a:1, b:1 parallel.dp=2 parallel.zero=3 train.recompute=full");
  EXPECT_EQ(choice({}, "a,b,c", hosts_with("a,b", 39)), "none");
  EXPECT_EQ(choice({}, "a,b", {{"b", 1, 100}, {"small", 1, 5}, {"d", 1, 100}}), "b:1, d:1");
}

TEST_F(Arranging, EachHostIsWeighedWithTheStagesThatItWouldHave) {
  memory = [](const Settings& run) {
    return run.parallel.pp == 2 ? std::vector<int64_t>{90, 50} : std::vector<int64_t>{140};
  };
  EXPECT_EQ(choice({"parallel.pp=2"}, "a,b", {{"a", 1, 90}, {"c", 1, 50}}), "a:1, c:1");
  EXPECT_EQ(choice({"parallel.pp=2"}, "a,b", {{"a", 1, 89}, {"c", 1, 89}}), "none");
}

TEST_F(Arranging, WhateverIsChosenTheTrainerAcceptsWithTheSameBatch) {
  testing::RecordingLog log;
  const MemoryRule trainers = trainers_memory({}, log);
  std::mt19937 random(8);
  const auto one_of = [&](const Sets& all) { return all[random() % all.size()]; };
  for (int trial = 0; trial < 8; ++trial) {
    Sets sets{one_of({"parallel.tp=2", "parallel.cp=2", "parallel.ep=2", "parallel.zero_group=2"}),
              one_of({"parallel.schedule=dualpipe", "parallel.schedule=zb-v", "parallel.zero=2"}),
              one_of({"train.global_batch=[[1, 16], [9, 24]]", "train.micro_batch=3"}), "parallel.pp=2",
              "model.config.num_hidden_layers=2"};
    const Settings given = settings(sets);
    const Hosts room = hosts_with(one_of({"a", "a:3", "a:4,b:2", "a:2,b:2,c:3"}));
    const std::optional<Arrangement> found = arrange(given, hosts_with("a:4,b:4"), room, trainers);
    ASSERT_TRUE(found) << fmt::to_string(fmt::join(sets, " "));
    sets.insert(sets.end(), found->sets.begin(), found->sets.end());
    Settings chosen = settings(sets);
    chosen.parallel.dp = mesh_of(chosen.parallel, ranks_on(found->hosts)).along("dp", {Axis::dp}).size;
    EXPECT_FALSE(trainers(chosen).empty()) << fmt::to_string(fmt::join(sets, " "));
    EXPECT_EQ(batch_sizes(chosen.train), batch_sizes(given.train));
    EXPECT_EQ(chosen.train.micro_batch, given.train.micro_batch);
    EXPECT_LE(ranks_on(found->hosts), ranks_on(room));
  }
}

TEST_F(Arranging, TheTrainersFiguresFallWithShardingAndAreAbsentForWhatItRefuses) {
  testing::RecordingLog log;
  const MemoryRule trainers = trainers_memory({}, log);
  const std::string layers = "model.config.num_hidden_layers=2";
  EXPECT_LT(trainers(settings({layers, "parallel.dp=4", "parallel.zero=3"})).at(0),
            trainers(settings({layers, "parallel.dp=4"})).at(0));
  EXPECT_EQ(trainers(settings({layers, "parallel.pp=2"})).size(), 2);
  EXPECT_THAT(trainers(settings({layers, "parallel.tp=3"})), ::testing::IsEmpty());
}

TEST(TheTrainersMemoryOnGpus, RulesOutALayoutThatACardCannotHold) {
  testing::RecordingLog log;
  const MemoryRule on_cards = trainers_memory({.has_bf16 = true, .gpu_bytes = int64_t{78} << 30}, log);
  const auto bytes_with = [&](const char* zero) {
    return on_cards(load_settings(std::nullopt,
                                  std::vector<std::string>{"model.source=llama3-8b", "parallel.dp=8", zero}));
  };
  EXPECT_TRUE(bytes_with("parallel.zero=0").empty());
  EXPECT_EQ(bytes_with("parallel.zero=3").size(), 1U);
}

}  // namespace
}  // namespace lockstep::launch
