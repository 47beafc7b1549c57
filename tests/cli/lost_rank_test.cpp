#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "cli/open_mpi.hpp"
#include "cli/user.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ContainsRegex;

class ALostRank : public User {
 protected:
  static constexpr std::chrono::seconds timeout{2};

  void SetUp() override {
    if (std::string_view(LOCKSTEP_MPIRUN).empty()) GTEST_SKIP() << "this build has no MPI";
  }

  static Words endless_training(const std::string& layout) {
    return with_run({"train"},
                    {"train.timeout_s=2", "train.steps=10_000_000", "train.global_batch=24", layout});
  }

  /// Each rank leaves its process's number in a file.
  Process start(int ranks, const Words& command, const Words& options = {}) const {
    Words words =
        quiet_mpirun({"LOCKSTEP_FAULT_FILE=faults"}, {"--timeout", "300", "-n", std::to_string(ranks)});
    words.insert(words.end(), options.begin(), options.end());
    words.insert(words.end(),
                 {"sh", "-c", R"(echo $$ > rank-$OMPI_COMM_WORLD_RANK; exec "$0" "$@")", LOCKSTEP_BINARY});
    words.insert(words.end(), command.begin(), command.end());
    folder.write("err", "");
    return Process(folder.path(), words, {.err = folder / "err"}, "env");
  }

  std::string text_of(const Path& name) const {
    std::ostringstream text;
    text << std::ifstream(folder / name).rdbuf();
    return text.str();
  }

  /// Until the file has more than `bytes`.
  void await_growth(Process& process, const Path& name = "runs/run/metrics.jsonl", size_t bytes = 0) const {
    while (process.is_running() && text_of(name).size() <= bytes)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    ASSERT_TRUE(process.is_running()) << text_of("err");
  }

  void signal_rank(int rank, int signal) const {
    ASSERT_EQ(::kill(std::stoi(text_of(fmt::format("rank-{}", rank))), signal), 0);
  }

  void expect_one_report_of(int rank) const {
    const std::string err = text_of("err");
    EXPECT_THAT(err,
                ContainsRegex(fmt::format(
                    "error: rank {} on [^ ]+ has been silent for 2 s.*\n  ranks? [-0-9, ]+ waits? ", rank)));
    EXPECT_EQ(err.find("error: "), err.rfind("error: ")) << err;
    EXPECT_EQ(text_of("faults"), fmt::format("{{\"reporter\": {}, \"ranks\": [{}], \"kind\": \"silent\"}}\n",
                                             rank == 0 ? 1 : 0, rank));
  }
};

class OfAnyNumber : public ALostRank, public ::testing::WithParamInterface<int> {};

TEST_P(OfAnyNumber, ThatIsFrozenIsNamedAndTheJobExits75) {
  Process job = start(4, endless_training("parallel.tp=2"));
  ASSERT_NO_FATAL_FAILURE(await_growth(job));
  signal_rank(GetParam(), SIGSTOP);
  EXPECT_EQ(job.wait().exit_code, 75);
  expect_one_report_of(GetParam());
}

TEST_P(OfAnyNumber, ThatIsKilledIsNamedAndTheRestEndThoughTheLauncherLeavesThem) {
  Process job = start(4, endless_training("parallel.zero=3"), {"--enable-recovery"});
  ASSERT_NO_FATAL_FAILURE(await_growth(job));
  signal_rank(GetParam(), SIGKILL);
  job.wait();
  expect_one_report_of(GetParam());
}

INSTANTIATE_TEST_SUITE_P(ALostRank, OfAnyNumber, ::testing::Values(0, 3));

TEST_F(ALostRank, IsReportedOnceThoughTheFaultFileHangs) {
  ASSERT_EQ(::mkfifo((folder / "faults").c_str(), 0600), 0);
  Process job = start(3, endless_training("parallel.zero=1"));
  ASSERT_NO_FATAL_FAILURE(await_growth(job));
  signal_rank(2, SIGSTOP);
  EXPECT_EQ(job.wait().exit_code, 75);
  const std::string err = text_of("err");
  EXPECT_THAT(err, ContainsRegex("error: rank 2 on [^ ]+ has been silent"));
  EXPECT_EQ(err.find("error: "), err.rfind("error: ")) << err;
}

TEST_F(ALostRank, EndsAnEvaluationToo) {
  folder.write("held-out.txt", std::string(4'000'000, 'x'));
  Process job = start(2, with_run({"eval"}, {"train.timeout_s=2", "train.device=reference"}));
  ASSERT_NO_FATAL_FAILURE(await_growth(job, "err"));
  signal_rank(1, SIGSTOP);
  EXPECT_EQ(job.wait().exit_code, 75);
  EXPECT_THAT(text_of("err"), ContainsRegex("error: rank 1 on [^ ]+ has been silent"));
}

TEST_F(ALostRank, IsNotFoundInAJobThatWasSuspended) {
  Process job = start(3, endless_training("parallel.zero=1"));
  ASSERT_NO_FATAL_FAILURE(await_growth(job));
  for (const int rank : {0, 1, 2}) signal_rank(rank, SIGSTOP);
  std::this_thread::sleep_for(2 * timeout);
  // The judge wakes first, and finds the others still silent.
  signal_rank(0, SIGCONT);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  for (const int rank : {1, 2}) signal_rank(rank, SIGCONT);
  ASSERT_NO_FATAL_FAILURE(
      await_growth(job, "runs/run/metrics.jsonl", text_of("runs/run/metrics.jsonl").size() + 2000));
  job.send(SIGUSR1);
  job.wait();
  EXPECT_THAT(text_of("err"), says("which is saved"));
  EXPECT_EQ(text_of("faults"), "");
}

}  // namespace
}  // namespace lockstep::testing
