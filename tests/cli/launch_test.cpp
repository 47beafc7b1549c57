#include <csignal>
#include <fstream>
#include <thread>

#include "cli/open_mpi.hpp"
#include "cli/user.hpp"

namespace lockstep::testing {
namespace {

class Launching : public User {
 protected:
  void SetUp() override {
    if (std::string_view(LOCKSTEP_MPIRUN).empty()) GTEST_SKIP() << "this build has no MPI";
  }

  Process launch(Words sets) const {
    // Mpiruns that share a temporary folder remove it from under each other.
    const Words words = with_open_mpi({"TMPDIR=" + folder.path().string(), LOCKSTEP_BINARY, "launch"});
    sets.insert(sets.begin(), {"train.global_batch=4", "parallel.dp=2", "train.exact=true"});
    return Process(folder.path(), with_run(words, sets), {}, "env");
  }

  static void await(const std::function<bool()>& condition) {
    while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  void await_step(Process& process) const {
    await([&] {
      return !process.is_running() || std::ifstream(folder / "runs/run/metrics.jsonl").get() == '{';
    });
  }

  /// The living processes of this name that work in the folder, which only this test can have started.
  std::vector<pid_t> processes(const std::string& name) const {
    std::vector<pid_t> ids;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      std::error_code ignored;
      if (std::string found; std::filesystem::equivalent(entry.path() / "cwd", folder.path(), ignored) &&
                             std::ifstream(entry.path() / "comm") >> found && found == name) {
        ids.push_back(std::stoi(entry.path().filename()));
      }
    }
    return ids;
  }

  /// That of Open MPI 5 turns into another program.
  std::vector<pid_t> mpiruns() const {
    const std::vector<pid_t> ids = processes("mpirun");
    return ids.empty() ? processes("prterun") : ids;
  }

  static constexpr auto endless = "train.steps=10_000_000";
};

TEST_F(Launching, OnThisMachineItEndsAsTrainDoesAndReportsTheGoodput) {
  const std::string alone =
      result_of(with_run({"train"}, {"train.global_batch=4", "train.exact=true", "output.dir=alone"}));
  EXPECT_THAT(launch({"output.dir=a : $b"}).wait(),
              ::testing::FieldsAre(0, says(alone + "goodput ", "12 steps took", "; 0 restarts\n"),
                                   says("2 ranks on localhost:2")));
  EXPECT_EQ(metrics("a : $b").back()["ranks"], 2);
}

TEST_F(Launching, EachStopSignalSavesTheRunAndExits75) {
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) {
    std::filesystem::remove_all(folder / "runs");
    Process process = launch({endless});
    await_step(process);
    EXPECT_THAT(lockstep(with_run({"train"})), exits_with(2, "in use"));
    process.send(signal);
    EXPECT_THAT(process.wait(),
                ::testing::FieldsAre(75, says("0 restarts"), says("the same command continues")));
    EXPECT_TRUE(
        std::filesystem::exists(folder / fmt::format("runs/run/checkpoints/step-{:08}", metrics().size())));
  }
}

TEST_F(Launching, ARefusalIsNotRetriedAndADivergedRunOnlyAFewTimes) {
  const Outcome refused = launch({"data.train=absent.txt"}).wait();
  EXPECT_THAT(refused, exits_with(2, "absent.txt"));
  EXPECT_EQ(refused.err.find("ranks on"), refused.err.rfind("ranks on"));
  EXPECT_THAT(launch({"optimizer.name=sgd", "optimizer.lr=1e30", "optimizer.clip=0"}).wait(),
              ::testing::FieldsAre(1, says("3 restarts"), says("diverged", "gives up")));
}

TEST_F(Launching, IfMpirunIsKilledTheRunRestartsAndIfLaunchIsNothingIsLeft) {
  Process process = launch({endless, "checkpoint.every=0"});
  await_step(process);
  ASSERT_EQ(processes("lockstep").size(), 3);
  ::kill(mpiruns().at(0), SIGKILL);
  await(
      [&] { return !process.is_running() || std::filesystem::exists(folder / "runs/run/metrics.1.jsonl"); });
  EXPECT_EQ(processes("lockstep").size(), 3);
  process.send(SIGKILL);
  EXPECT_THAT(process.wait().err, says("mpirun exited with code 137"));
  await([&] { return processes("lockstep").empty() && mpiruns().empty(); });
}

TEST_F(Launching, RanksMayUseEveryCore) {
  const auto cores_of = [](pid_t id) {
    cpu_set_t cores;
    EXPECT_EQ(::sched_getaffinity(id, sizeof(cores), &cores), 0);
    return CPU_COUNT(&cores);
  };
  Process process = launch({endless, "checkpoint.every=0"});
  await_step(process);
  EXPECT_THAT(
      processes("lockstep"),
      ::testing::AllOf(::testing::SizeIs(3), ::testing::Each(::testing::ResultOf(cores_of, cores_of(0)))));
  process.send(SIGTERM);
  EXPECT_EQ(process.wait().exit_code, 75);
}

TEST_F(Launching, BadHostsAreRefusedBeforeAnythingIsMade) {
  EXPECT_THAT(lockstep({"launch", "run.toml", "--hosts", "localhost;"}), exits_with(2, "no host's name"));
  EXPECT_THAT(lockstep({"launch", "run.toml", "--hosts", "localhost", "--spares", "localhost"}),
              exits_with(2, "twice"));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs"));
}

}  // namespace
}  // namespace lockstep::testing
