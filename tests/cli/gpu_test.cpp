#include "cli/open_mpi.hpp"
#include "cli/user.hpp"

namespace lockstep::testing {
namespace {

TEST_F(User, WithoutAGpuAskingForOneIsRefusedAndItsProgramCanStillBeSeen) {
  EXPECT_THAT(lockstep(with_run({"train"}, {"train.device=cuda"})),
              exits_with(2, "no GPU can be used", "train.device = \"cpu\""));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs/run"));
  EXPECT_THAT(lockstep(with_run({"plan"}, {"train.device=cuda"})),
              exits_with(2, "no GPU", "cluster.accelerator"));
  EXPECT_THAT(result_of(with_run({"inspect", "program"}, {"train.device=cuda"})), says("attention"));
}

/// The real program, with the module that has doubles in place of NVIDIA's libraries.
class WithDoubles : public User {
 protected:
  void SetUp() override {
    if (std::string_view(LOCKSTEP_DOUBLES).empty()) GTEST_SKIP() << "this build has no CUDA";
  }

  /// `words` are variables, and then a command.
  Outcome on_machine(Words words, const Words& arguments) const {
    words.insert(words.begin(), {"-u", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH=" LOCKSTEP_DOUBLES});
    words.emplace_back(LOCKSTEP_BINARY);
    words.insert(words.end(), arguments.begin(), arguments.end());
    return Process(folder.path(), words, {}, "env").wait();
  }

  static Words training(Words sets) {
    sets.insert(sets.begin(), {"train.device=cuda", "train.steps=2", "train.global_batch=4"});
    return with_run({"train"}, sets);
  }
};

TEST_F(WithDoubles, ARunChecksItselfFillsTheGpusAndTakesTheMemoryThatWasPlanned) {
  const Words sets{"train.steps=2", "train.global_batch=4", "train.precision=auto", "parallel.zero=1"};
  const Outcome trained = on_machine({"LOCKSTEP_DOUBLES_CARDS=2"}, with_run({"train"}, sets));
  ASSERT_EQ(trained.exit_code, 0) << trained.err;
  EXPECT_THAT(trained.err, says("2 ranks, bf16, cuda (", "plan     about"));
  const Outcome planned = on_machine({"LOCKSTEP_DOUBLES_CARDS=2"}, with_run({"plan", "--json"}, sets));
  const Json plan = parse_json(planned.out, planned.err);
  for (const char* field : {"ranks", "arena_bytes", "sent_bytes"})
    EXPECT_EQ(metrics().back()[field], plan[field]) << field;
}

TEST_F(WithDoubles, AMachineThatCannotRunItIsRefusedWithTheRemedy) {
  EXPECT_THAT(on_machine({"LOCKSTEP_DOUBLES_CARDS=0"}, training({})),
              exits_with(2, "no GPU can be used", "nvidia-smi"));
  EXPECT_THAT(on_machine({"LOCKSTEP_DOUBLES_DRIVER_VERSION=12080"}, training({})),
              exits_with(2, "too old", "12.8", "Update"));
  EXPECT_THAT(on_machine({"LOCKSTEP_DOUBLES_ARCHITECTURE=75"}, training({})),
              exits_with(2, "sm_75", "sm_80"));
  EXPECT_THAT(on_machine({}, training({"parallel.dp=2"})),
              exits_with(2, "too few GPUs", "train.ranks_per_gpu = 2"));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs/run"));
}

TEST_F(WithDoubles, ARunThatDoesNotFitIsRefusedWithALayoutThatDoes) {
  Words command = training(
      {"model.source=llama3-8b", "data.seq_len=4096", "train.global_batch=8", "train.precision=bf16"});
  const Outcome refused = on_machine({"LOCKSTEP_DOUBLES_CARDS=4"}, command);
  ASSERT_THAT(refused, exits_with(2, "on GPU 0", "80.0 GiB", "It should fit with --set "));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs/run"));

  command[0] = "plan";
  command.emplace_back("--json");
  std::istringstream advice(refused.err.substr(refused.err.find("--set ")));
  for (std::string word; advice >> word;) command.push_back(word);
  const Outcome planned = on_machine({"LOCKSTEP_DOUBLES_CARDS=4"}, command);
  EXPECT_EQ(parse_json(planned.out, planned.err)["fits"], true) << refused.err;
}

TEST_F(WithDoubles, TheLinksBetweenGpusCanBeMeasured) {
  const Words command{"bench", "collectives", "--device", "cuda", "--ranks", "2", "--max-bytes", "4KiB"};
  const Outcome measured = on_machine({"LOCKSTEP_DOUBLES_CARDS=2"}, command);
  EXPECT_EQ(measured.exit_code, 0) << measured.err;
  EXPECT_THAT(measured.out, says("all-reduce"));
  EXPECT_THAT(lockstep(command), exits_with(2, "no GPU can be used"));
}

TEST_F(WithDoubles, ProcessesEachTakeAGpuAndEndOnTheBitsOfThreads) {
  if (std::string_view(LOCKSTEP_MPIRUN).empty()) GTEST_SKIP() << "this build has no MPI";
  const Words sets{"train.self_check=false", "train.exact=true", "parallel.zero=3"};
  const Outcome processes =
      on_machine(quiet_mpirun({"LOCKSTEP_DOUBLES_CARDS=2"}, {"-n", "2"}), training(sets));
  ASSERT_EQ(processes.exit_code, 0) << processes.err;
  const std::vector<Json> steps = metrics();
  std::filesystem::remove_all(folder / "runs");
  ASSERT_EQ(on_machine({"LOCKSTEP_DOUBLES_CARDS=2"}, training(sets)).exit_code, 0);
  for (const char* field : {"loss", "grad_norm", "ranks", "sent_bytes"})
    EXPECT_EQ(steps.back()[field], metrics().back()[field]) << field;

  EXPECT_THAT(on_machine(quiet_mpirun({}, {"-n", "2"}), training(sets)),
              exits_with(2, "too few GPUs", "Start one process for each GPU"));
}

TEST_F(WithDoubles, LaunchProbesTheGpusAndStartsARankForEach) {
  if (std::string_view(LOCKSTEP_MPIRUN).empty()) GTEST_SKIP() << "this build has no MPI";
  Words command = training({"train.self_check=false"});
  command[0] = "launch";
  const Outcome launched = on_machine(with_open_mpi({"LOCKSTEP_DOUBLES_CARDS=2"}), command);
  ASSERT_EQ(launched.exit_code, 0) << launched.err;
  EXPECT_EQ(metrics().back()["ranks"], 2);
  EXPECT_THAT(on_machine({}, {"probe", ".", "--ranks=2", "--ranks-per-gpu=1", "--needs-gpus"}),
              exits_with(2, "too few GPUs"));
}

}  // namespace
}  // namespace lockstep::testing
