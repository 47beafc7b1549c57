#include "launch/supervisor.hpp"

#include <fmt/ranges.h>

#include <deque>
#include <set>

#include "checkpoint/format/manifest.hpp"
#include "launch/small_run.hpp"
#include "support/recording_log.hpp"
#include "support/refusal.hpp"
#include "train/run/folder_lock.hpp"

namespace lockstep::launch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::is_refused_with;
using enum Verdict::Kind;

/// What befalls an attempt. Each step takes about a second, after ten to start.
struct Scene {
  std::optional<int> exit_code;
  int64_t saves = 0;    ///< Steps that reach a checkpoint,
  int64_t unsaved = 0;  ///< and those after it.
  std::vector<Fault> faults{};
  std::function<void()> then = [] {};
};

/// The fleet plays `scenes`, on a clock of its own. Once they run out, the run finishes.
class Supervising : public ::testing::Test, public Fleet, protected SmallRun {
 protected:
  Verdict run(std::string_view hosts, std::string_view spares = "") {
    orders.hosts = parse_hosts(hosts, "");
    if (!spares.empty()) orders.spares = parse_hosts(spares, "");
    return supervise(settings({"model.config.num_hidden_layers=1"}), orders, *this, log);
  }

  std::vector<Answer> probe(std::span<const Host> hosts) override {
    std::vector<Answer> answers;
    answers.reserve(hosts.size());
    for (const Host& host : hosts) {
      const bool is_down = down.contains(host.name) && clock_s < back_at_s;
      answers.push_back({is_down ? "no route" : "", "usual", FolderLock::mark_of(dir), ample_bytes});
      amend(host.name, answers.back());
    }
    return answers;
  }

  Ending train(const Arrangement& arrangement, const std::string& mark) override {
    EXPECT_EQ(mark, FolderLock::mark_of(dir));
    EXPECT_THAT([&] { const FolderLock rival(dir); }, is_refused_with("in use"));
    marks.insert(mark);
    attempts.push_back(describe(arrangement.hosts));
    if (scenes.empty()) scenes.push_back({0, 1});
    const Scene scene = std::move(scenes.front());
    scenes.pop_front();
    Ending ending{scene.exit_code, "it hung", scene.faults};
    clock_s += 10;
    if (const int64_t steps = scene.saves + scene.unsaved; steps > 0) {
      ending.stint = {clock_s + 1, clock_s + static_cast<double>(steps)};
      clock_s = ending.stint->last_s;
      write_steps(scene);
    }
    scene.then();
    return ending;
  }

  void write_steps(const Scene& scene) {
    lines.resize(static_cast<size_t>(saved));
    for (int64_t step = saved + 1; step <= saved + scene.saves + scene.unsaved; ++step)
      lines.push_back(fmt::format("{{\"step\": {}, \"step_s\": 1.000000{}}}\n", step, attempts.size()));
    folder.write("run/metrics.jsonl", fmt::to_string(fmt::join(lines, "")));
    saved += scene.saves;
    if (saved > 0) folder.write(checkpoint_folder(dir, saved) / "manifest.json", "");
  }

  double now_s() override { return clock_s; }
  void pause(double seconds) override { clock_s += seconds; }
  bool is_stopping() override { return clock_s >= stop_at_s; }

  std::function<void()> downs(const std::set<std::string>& names) {
    return [this, names] { down = names; };
  }

  Path dir = folder / "run";
  Orders orders;
  std::deque<Scene> scenes;
  std::set<std::string> down;
  double back_at_s = 1e9;
  double stop_at_s = 1e9;
  std::function<void(const std::string&, Answer&)> amend = [](auto&, auto&) {};

  double clock_s = 0;
  int64_t saved = 0;
  Sets lines;
  Sets attempts;
  std::set<std::string> marks;
  testing::RecordingLog log;
};

Fault silent(int64_t reporter, int64_t rank) { return {Fault::Kind::silent, reporter, {rank}}; }

TEST_F(Supervising, ALostHostIsReplacedThenTheRunShrinksAndThenGrowsEachTimeUnderANewMark) {
  scenes = {
      {137, 5, 0, {}, downs({"b"})}, {std::nullopt, 5, 0, {}, downs({"a", "b"})}, {75, 5, 0, {}, downs({})}};
  EXPECT_EQ(run("a:2,b:2", "c:2").kind, finished);
  EXPECT_THAT(attempts, ElementsAre("a:2, b:2", "a:2, c:2", "c:2", "a:2, b:2"));
  EXPECT_EQ(marks.size(), 4);
  EXPECT_THAT(log.notes, HasSubstr("2 ranks on c:2, with parallel.dp=2, after step 10\n"));
  EXPECT_THAT(log.notes, HasSubstr("b is back"));
  EXPECT_THAT(log.warnings, HasSubstr("b does not answer: no route"));
}

TEST_F(Supervising, ARefusalIsNotRetried) {
  scenes = {{2}};
  EXPECT_EQ(run("a").kind, refused);
  EXPECT_EQ(attempts.size(), 1);
}

TEST_F(Supervising, ARefusalAfterStepsWereTakenIsAFaultOfTheHosts) {
  scenes = {{137, 5}, {2}};
  EXPECT_EQ(run("a").kind, finished);
}

TEST_F(Supervising, AHostThatRuinsEveryAttemptUnnamedIsFoundByLeavingEachOut) {
  orders.retries = 1;
  scenes = {{135}, {135}, {135}, {137, 5}};
  EXPECT_EQ(run("a,b", "c").kind, finished);
  EXPECT_THAT(attempts, ElementsAre("a:1, b:1", "a:1, b:1", "a:1, c:1", "b:1, c:1", "b:1, c:1"));
  EXPECT_THAT(log.warnings, HasSubstr("a was left out, and then the run went on"));
}

TEST_F(Supervising, LeavingHostsOutEndsAndIsNotTriedOnADivergedRun) {
  orders.retries = 1;
  scenes.assign(20, {135});
  EXPECT_EQ(run("a,b").kind, fruitless);
  EXPECT_EQ(attempts.size(), 4);
  scenes.assign(20, {1});
  EXPECT_EQ(run("a,b").kind, fruitless);
  EXPECT_EQ(attempts.size(), 6);
}

TEST_F(Supervising, SilencesFarApartAreForgiven) {
  const Scene stall{75, 1, 0, {silent(0, 1)}};
  const Scene other_fault{137, 1};
  scenes = {stall, other_fault, stall, other_fault, stall};
  run("a,b");
  EXPECT_EQ(attempts.back(), "a:1, b:1");
}

TEST_F(Supervising, ARunThatFailsAtTheSameStepIsGivenUpAfterItsRetries) {
  scenes = {{1, 10, 7}, {1, 0, 7}, {1, 0, 7}, {1, 0, 7}};
  const Verdict verdict = run("a");
  EXPECT_EQ(verdict.kind, fruitless);
  EXPECT_EQ(verdict.saved_step, 10);
  EXPECT_EQ(attempts.size(), 4);
}

TEST_F(Supervising, OnlyANewCheckpointEarnsMoreRetries) {
  orders.retries = 2;
  scenes = {{75}, {75}, {75, 1}, {75, 0, 5}, {75, 1}, {75, 0, 1}, {75, 0, 2}};
  EXPECT_EQ(run("a").kind, fruitless);
  EXPECT_EQ(attempts.size(), 7);
}

TEST_F(Supervising, ItWaitsForHostsToReturn) {
  scenes = {{75, 5, 0, {}, downs({"a"})}};
  back_at_s = 1000;
  EXPECT_EQ(run("a").kind, finished);
  EXPECT_LT(clock_s, 1030);
}

TEST_F(Supervising, ItDoesNotWaitForEver) {
  scenes = {{75, 5, 0, {}, downs({"a"})}};
  EXPECT_EQ(run("a").kind, stranded);
  EXPECT_EQ(clock_s, 15 + orders.wait_s);
}

TEST_F(Supervising, AStopEndsTheWait) {
  scenes = {{75, 5, 0, {}, downs({"a"})}};
  stop_at_s = 100;
  EXPECT_EQ(run("a").kind, stopped);
  EXPECT_LT(clock_s, 110);
}

TEST_F(Supervising, AStoppedRunIsNotRestarted) {
  scenes = {{75, 5}};
  stop_at_s = 12;
  EXPECT_EQ(run("a").kind, stopped);
  EXPECT_EQ(attempts.size(), 1);
}

TEST_F(Supervising, HostsThatCannotStartTheRunAreRefusedAtOnce) {
  EXPECT_THAT([&] { run("a:5"); }, is_refused_with("does not divide"));
  EXPECT_FALSE(std::filesystem::exists(dir));
  down = {"a"};
  EXPECT_THAT([&] { run("a"); }, is_refused_with("no host can be used"));
  EXPECT_EQ(clock_s, 0);
}

TEST_F(Supervising, AHostWithoutTheFolderOrWithOtherArithmeticIsLeftOut) {
  amend = [](const std::string& name, Answer& answer) {
    if (name == "a") answer.build = "older";
    if (name == "b") answer.mark = "";
  };
  run("a,b,c", "d,e");
  EXPECT_THAT(attempts, ElementsAre("c:1, d:1, e:1"));
  EXPECT_THAT(log.warnings, HasSubstr("a would round differently: it has older"));
  EXPECT_THAT(log.warnings, HasSubstr("b does not see the run's folder"));
}

TEST_F(Supervising, AHostThatComputedWronglyIsUsedOnlyIfTheRunCannotGoOnWithoutIt) {
  scenes = {{75, 1, 0, {{Fault::Kind::corrupt, 0, {3}}}}, {75, 1}, {75, 1, 0, {}, downs({"a"})}};
  run("a:2,b:2");
  EXPECT_THAT(attempts, ElementsAre("a:2, b:2", "a:2", "a:2", "b:2"));
  EXPECT_THAT(log.warnings, HasSubstr("b computed wrongly, as rank 3"));
}

TEST_F(Supervising, AHostThatAnswersButFallsSilentThreeTimesIsLeftOutAndTheRetriesBeginAnew) {
  const Scene stall{75, 0, 0, {silent(0, 2), silent(1, 2), silent(0, 99)}};
  scenes = {stall, stall, stall, {75}};
  EXPECT_EQ(run("a,b,c").kind, finished);
  EXPECT_THAT(attempts,
              ElementsAre("a:1, b:1, c:1", "a:1, b:1, c:1", "a:1, b:1, c:1", "a:1, b:1", "a:1, b:1"));
}

TEST_F(Supervising, WhatACutOffRankSaysOfTheOthersIsNotHeldAgainstThem) {
  const Scene cut{75, 1, 0, {silent(1, 0)}, downs({"b"})};
  const Scene mend{75, 1, 0, {}, downs({})};
  scenes = {cut, mend, cut, mend, cut, mend};
  run("a,b");
  EXPECT_EQ(attempts.back(), "a:1, b:1");
}

TEST_F(Supervising, GoodputCountsTheStepsThatLastAndWhatEachFaultCost) {
  // The second attempt fails before its first step, and so leaves the lines of the first.
  scenes = {{137, 20, 7}, {1}, {0, 30}};
  const Goodput goodput = run("a").goodput;
  EXPECT_EQ(
      describe(goodput),
      "goodput 57.5%: 50 steps took 50.0 s of 1m 27s; 2 restarts, 7 steps done twice, 27.0 s lost (7.00 s "
      "in undone steps, 20.0 s standing still)");
}

TEST_F(Supervising, GoodputLeavesOutTheStepsOfAnEarlierLaunchAndThoseNeverSaved) {
  write_steps({0, 100, 9});
  folder.write("run/metrics.jsonl", fmt::to_string(fmt::join(lines, "")) + "\n[]\n{\"step\": 1");
  scenes = {{75, 3, 2}};
  stop_at_s = 12;
  const Goodput goodput = run("a").goodput;
  EXPECT_EQ(goodput.steps, 3);
  EXPECT_EQ(goodput.steps_repeated, 0);
  EXPECT_NEAR(goodput.useful_s, 3, 1e-3);
  EXPECT_NEAR(goodput.discarded_s, 2, 1e-3);
}

}  // namespace
}  // namespace lockstep::launch
