#include "launch/mpirun.hpp"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <fstream>
#include <future>

#include "launch/small_run.hpp"
#include "support/refusal.hpp"

namespace lockstep::launch {
namespace {

using ::testing::HasSubstr;

/// A script stands in for mpirun, in the scratch folder.
class WithMpirun : public ::testing::Test {
 protected:
  MpirunFleet fleet_of(const std::string& script) {
    setup.mpirun = folder.write("mpirun", "#!/bin/bash\ncd \"$(dirname \"$0\")\"\n" + script);
    std::filesystem::permissions(setup.mpirun, std::filesystem::perms::owner_all);
    return MpirunFleet(setup, stop);
  }

  Ending train(const std::string& script) { return fleet_of(script).train({hosts_with("a,b")}, "mark"); }

  void await_file(const std::string& name) const {
    while (!std::filesystem::exists(folder / name)) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  /// Until the process whose id is in the file has ended. If it never does, the test's time runs out.
  void await_end_of(const std::string& name) const {
    std::string id;
    ASSERT_TRUE(std::ifstream(folder / name) >> id);
    for (std::string word, state;
         std::ifstream("/proc/" + id + "/stat") >> word >> word >> state && state != "Z";)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  testing::ScratchFolder folder;
  std::atomic<bool> stop = false;
  MpirunFleet::Setup setup{
      .lockstep = "lockstep", .run_arguments = {"run.toml"}, .run_dir = folder / "run", .grace_s = 0.1};
};

TEST_F(WithMpirun, EachHostHasItsOwnRanksAndOnlyTheVariablesThatRanksRead) {
  const Words words = mpirun_arguments(hosts_with("a:2,b"), {"lockstep", "x y"},
                                       {{"HF_TOKEN", "secret"}, {"SSH_AUTH_SOCK", "s"}});
  EXPECT_EQ(fmt::to_string(fmt::join(words, "|")),
            fmt::format("-n|2|--host|a:2|--wdir|{0}|-x|HF_TOKEN|lockstep|x y|:|"
                        "-n|1|--host|b:1|--wdir|{0}|-x|HF_TOKEN|lockstep|x y",
                        std::filesystem::current_path().string()));
}

TEST_F(WithMpirun, AnAttemptGetsItsMarkAndItsFaultsAreReadAndItsFilesRemoved) {
  const Ending ending = train(R"(
    [[ $LOCKSTEP_FOLDER_MARK == mark ]] || exit 9
    printf '%s\n' '{"reporter": 0, "ra' '{"kind": "new"}' '{"reporter": 0, "ranks": [1], "kind": "corrupt"}' \
      >>"$LOCKSTEP_FAULT_FILE"
    exit 75)");
  EXPECT_EQ(ending.exit_code, 75);
  EXPECT_EQ(ending.faults, (std::vector<Fault>{{Fault::Kind::corrupt, 0, {1}}}));
  EXPECT_TRUE(std::filesystem::is_empty(folder / "run"));
}

TEST_F(WithMpirun, OneThatHangsAfterARankFellSilentIsKilledWithAllThatItStarted) {
  const Ending ending = train(R"(
    trap '' TERM
    set -m
    sleep 1000 &
    echo $! >shell
    echo '{"reporter": 0, "ranks": [1], "kind": "silent"}' >>"$LOCKSTEP_FAULT_FILE"
    wait)");
  EXPECT_EQ(ending.exit_code, std::nullopt);
  EXPECT_EQ(ending.reason, "a rank fell silent");
  await_end_of("shell");
}

TEST_F(WithMpirun, OneThatDiesLeavesNothingBehind) {
  EXPECT_EQ(train("set -m; sleep 1000 & echo $! >rank; kill -KILL $$").exit_code, 137);
  await_end_of("rank");
}

TEST_F(WithMpirun, OneWhoseRanksNeverStartIsEnded) {
  setup.timeout_s = setup.probe_s = 0.1;
  EXPECT_THAT(train("exec sleep 1000").reason, HasSubstr("no sign of life"));
}

TEST_F(WithMpirun, RanksThatTakeNoStepAreLeftAloneWhileTheyGiveSignsOfLife) {
  setup.timeout_s = 0;
  setup.probe_s = 3;
  auto ending = std::async(std::launch::async, [&] {
    return train(R"sh(
      touch started
      until (($(<"$LOCKSTEP_LIFE_FILE") + 0 > 9)); do sleep 0.1; done)sh");
  });
  await_file("started");
  const SignOfLife sign(folder / "run/.launch/mark/life");
  EXPECT_EQ(ending.get().exit_code, 0);
}

TEST_F(WithMpirun, AStopIsPassedOnAsSigusr1UntilTheRanksHaveHeardIt) {
  auto ending = std::async(std::launch::async, [&] {
    return train(R"(
      trap '[[ -e missed ]] && exit 75; touch missed' USR1
      touch started
      while true; do sleep 0.02; done)");
  });
  await_file("started");
  stop = true;
  EXPECT_EQ(ending.get().exit_code, 75);
}

TEST_F(WithMpirun, HostsAreProbedAtOnceAndSayWhyTheyFail) {
  const Answer answer{.build = "1.0", .mark = "7", .memory_bytes = ample_bytes, .has_bf16 = true};
  folder.write("answer", "Welcome\n" + to_text(answer) + "Goodbye\n");
  setup.probe_s = 600;
  const std::vector<Answer> answers = fleet_of(R"(
    case $4 in
      a:1) until [[ -e asked ]]; do sleep 0.02; done; cat answer ;;
      b:1) printf '%s\n' 'ssh: no route' ----- 'Much more' >&2 ;;
      c:1) touch asked; printf '%s\n' ----- 'One wrapped' 'sentence.' '' 'Much more' ;;
    esac)")
                                          .probe(hosts_with("a:8,b,c"));
  EXPECT_EQ(answers, (std::vector<Answer>{answer, {"ssh: no route"}, {"One wrapped sentence."}}));
}

TEST_F(WithMpirun, AProbeThatHangsEndsAtItsDeadline) {
  setup.probe_s = 0.1;
  EXPECT_THAT(fleet_of("exec sleep 1000").probe(hosts_with("a")).at(0).failure, HasSubstr("nothing came in"));
}

TEST_F(WithMpirun, WithoutOneTheUserIsToldWhatToInstall) {
  setup.mpirun = "no-such-mpirun";
  EXPECT_THAT([&] { MpirunFleet(setup, stop).probe(hosts_with("a")); },
              testing::is_refused_with("openmpi-bin"));
}

}  // namespace
}  // namespace lockstep::launch
