#include <csignal>
#include <thread>

#include "cli/open_mpi.hpp"
#include "cli/user.hpp"

namespace lockstep::testing {
namespace {

class UnderMpirun : public User {
 protected:
  void SetUp() override {
    if (std::string_view(LOCKSTEP_MPIRUN).empty()) GTEST_SKIP() << "this build has no MPI";
  }

  /// Starts a rank for each command.
  Outcome mpirun(const std::vector<Words>& commands) const { return start(commands).wait(); }

  Process start(const std::vector<Words>& commands) const {
    Words words = quiet_mpirun({}, {});
    for (const Words& command : commands) {
      words.insert(words.end(), {"-n", "1", LOCKSTEP_BINARY});
      words.insert(words.end(), command.begin(), command.end());
      words.emplace_back(":");
    }
    words.pop_back();
    return Process(folder.path(), words, {}, "env");
  }

  static Words training(Words sets = {}) {
    sets.insert(sets.begin(), "train.global_batch=12");
    return with_run({"train"}, sets);
  }

  static void expect_one_message(const Outcome& outcome, int code, const std::string& part) {
    EXPECT_THAT(outcome, exits_with(code, "error: ", part));
    EXPECT_EQ(outcome.err.find("error: "), outcome.err.rfind("error: ")) << outcome.err;
  }
};

TEST_F(UnderMpirun, ProcessesContinueWhatThreadsBeganOnTheSameBitsAndOnlyOneReports) {
  const std::string alone = result_of(training({"train.exact=true", "output.dir=alone"}));
  result_of(training({"train.exact=true", "parallel.dp=2", "train.stop_at=5"}));
  const Outcome three =
      mpirun(std::vector(3, training({"train.exact=true", "parallel.zero=3", "output.trace_steps=[7]"})));
  EXPECT_THAT(three, ::testing::FieldsAre(0, alone, says("3 ranks")));
  EXPECT_EQ(metrics().back()["ranks"], 3);
  EXPECT_EQ(metrics().back()["validation_loss"], metrics("alone").back()["validation_loss"]);
  EXPECT_EQ(read_json_object(folder / "runs/run/traces/step-00000007.json")["traceEvents"].back()["pid"], 2);

  const Words eval = with_run({"eval", "--json"}, {"train.exact=true", "parallel.zero=2"});
  EXPECT_EQ(mpirun({eval, eval}).out, result_of(eval));
}

TEST_F(UnderMpirun, CollectivesAreMeasuredOnProcessesAsOnThreads) {
  const Words bench{"bench", "collectives", "all-reduce", "--max-bytes", "64", "--json"};
  for (const std::string& out : {mpirun({bench, bench}).out, result_of(bench)}) {
    EXPECT_THAT(parse_json(out, "the output").dump(), says("bus"));
  }
  EXPECT_THAT(result_of({"inspect", "collective", "all-reduce", "--algorithm", "ring", "--ranks", "3"}),
              says("step 4"));
}

TEST_F(UnderMpirun, Sigusr1SavesTheRunAndExits75) {
  Process launcher = start(std::vector(2, training({"train.steps=10_000_000", "parallel.zero=3"})));
  while (launcher.is_running() && !std::filesystem::exists(folder / "runs/run/metrics.jsonl")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  launcher.send(SIGUSR1);
  EXPECT_THAT(launcher.wait(), exits_with(75, "the same command continues"));
  EXPECT_TRUE(
      std::filesystem::exists(folder / fmt::format("runs/run/checkpoints/step-{:08}", metrics().size())));
}

TEST_F(UnderMpirun, ACopyOfTheRunsFolderDoesNotPassForIt) {
  result_of(training({"train.stop_at=1"}));
  std::filesystem::copy(folder / "runs/run", folder / "copy", std::filesystem::copy_options::recursive);
  expect_one_message(mpirun({training(), training({"output.dir=copy"})}), 2, "not the same folder");
}

TEST_F(UnderMpirun, ALayoutThatDoesNotFitTheLauncherIsRefusedOnce) {
  expect_one_message(mpirun(std::vector(3, training({"parallel.dp=2"}))), 2, "the launcher started 3");
  expect_one_message(mpirun(std::vector(3, training({"parallel.zero_group=2"}))), 2, "zero_group = 2");
}

TEST_F(UnderMpirun, RanksWithDifferentSettingsOrFilesAreRefusedOnce) {
  folder.write("other.txt", std::string(5000, 'x'));
  for (const std::string set :
       {"parallel.zero=1", "data.train=other.txt", "model.config.rope_theta=5", "output.dir=other"}) {
    expect_one_message(mpirun({training(), training({set})}), 2, set.substr(0, set.find('=')));
  }
}

TEST_F(UnderMpirun, AnErrorOnOneRankEndsThemAll) {
  expect_one_message(mpirun({training(), training({"data.train=absent.txt"}), training()}), 2, "absent.txt");
  folder.write("runs/run/traces", "a file where the leader needs a folder");
  expect_one_message(mpirun(std::vector(2, training({"output.trace_steps=[2]"}))), 2, "traces");
  expect_one_message(
      mpirun(std::vector(2, training({"optimizer.name=sgd", "optimizer.lr=1e30", "optimizer.clip=0"}))), 1,
      "diverged");
}

}  // namespace
}  // namespace lockstep::testing
