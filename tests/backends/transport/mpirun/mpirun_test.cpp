#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdio>

#include "backends/transport/mishaps.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view shared_memory = "--mca btl self,vader";
constexpr std::string_view loopback = "--mca btl self,tcp --mca btl_tcp_if_include lo";

struct Ended {
  int exit_code = 0;
  std::string output;

  int count(std::string_view text) const {
    int found = 0;
    for (size_t at = output.find(text); at != std::string::npos; at = output.find(text, at + 1)) ++found;
    return found;
  }
};

/// Runs the transport tests' program on each rank, through `wrapper`.
Ended mpirun(int ranks, std::string_view options, std::string_view arguments, std::string_view wrapper = "") {
  // Open MPI does not free all that it allocates.
  const std::string command = fmt::format(
      "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 ASAN_OPTIONS=detect_leaks=0 '{}' -n {} "
      "--oversubscribe --timeout 300 --mca odls_base_sigkill_timeout 0 --mca pml ob1 {} {} '{}' {} 2>&1 "
      "</dev/null",
      LOCKSTEP_MPIRUN, ranks, options, wrapper, LOCKSTEP_TRANSPORT_TEST, arguments);
  FILE* pipe = ::popen(command.c_str(), "r");
  Ended ended;
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe)) {
    ended.output.push_back(static_cast<char>(letter));
  }
  const int status = ::pclose(pipe);
  ended.exit_code = WEXITSTATUS(status);
  return ended;
}

Ended expect_to_pass(int ranks, std::string_view options, std::string_view tests) {
  Ended ended = mpirun(ranks, options, fmt::format("'--gtest_filter={}'", tests));
  EXPECT_EQ(ended.exit_code, 0) << ended.output;
  EXPECT_EQ(ended.count("[  PASSED  ]"), ranks) << ended.output;
  EXPECT_EQ(ended.count("[  PASSED  ] 0"), 0);
  return ended;
}

TEST(MpiRanks, ConformOverSharedMemory) { expect_to_pass(5, shared_memory, "AnyTransport.*"); }

TEST(MpiRanks, ConformOverTcp) {
  const Ended ended = expect_to_pass(3, fmt::format("{} --bind-to none", loopback), "AnyTransport.*");
  EXPECT_EQ(ended.count("3 ranks share these cores"), 3);
}

TEST(MpiRanks, ConformAsAPairAndPassAMessageAbove2GiB) {
  expect_to_pass(2, shared_memory, "AnyTransport.*:AHugeMessage.*");
}

void expect_one_message_and_one_code(const Mishap& mishap, std::string_view options) {
  const Ended ended = mpirun(3, options, mishap.name, R"(sh -c '"$0" "$1"; echo "exit $?."')");
  SCOPED_TRACE(fmt::format("{}:\n{}", mishap.name, ended.output));
  EXPECT_THAT(ended.output, HasSubstr(fmt::format("error: {}\n", mishap.message)));
  EXPECT_EQ(ended.count(fmt::format("exit {}.", mishap.exit_code)), 3);
  EXPECT_EQ(ended.count("error:"), 1);
}

TEST(MpiRanks, EndWithOneMessageAndOneCodeAfterAnyMishap) {
  for (const Mishap& mishap : mishaps) expect_one_message_and_one_code(mishap, shared_memory);
}

TEST(MpiRanks, EndTheSameWayOverTcp) {
  for (const Mishap& mishap : {mishaps[0], mishaps[4], mishaps[7]})
    expect_one_message_and_one_code(mishap, loopback);
}

TEST(MpiRanks, AreKilledWithOneMessageIfOneNeverStops) {
  for (const auto& [arguments, exit_code] :
       {std::pair{"one_is_stuck 0.5", 2}, {"one_is_stuck_while_sent_to 0.5", 1}}) {
    const Ended ended = mpirun(3, shared_memory, arguments);
    EXPECT_EQ(ended.exit_code, exit_code) << ended.output;
    EXPECT_EQ(ended.count("error:"), 1) << ended.output;
    EXPECT_EQ(ended.count("another rank failed"), 0) << ended.output;
  }
}

void expect_one_report(const Ended& ended, int exit_code, const std::string& pattern) {
  SCOPED_TRACE(ended.output);
  EXPECT_EQ(ended.exit_code, exit_code);
  EXPECT_EQ(ended.count("error:"), 1);
  EXPECT_THAT(ended.output, ::testing::ContainsRegex(pattern));
}

TEST(WatchedProcesses, WaitForARankThatComputesOrWrites) {
  const Ended ended = mpirun(3, loopback, "watched one_works_long 100");
  EXPECT_EQ(ended.exit_code, 0) << ended.output;
}

TEST(WatchedProcesses, NameARankThatIsAliveButStuck) {
  expect_one_report(mpirun(3, loopback, "watched one_reads_for_ever 100"), 75,
                    "error: rank 1 on .* stuck.*\n  ranks 0, 2 wait in a barrier, between routines\n");
}

TEST(WatchedProcesses, KeepTheCodeOfARanksOwnError) {
  // The patience outlasts the timeout.
  expect_one_report(mpirun(3, shared_memory, "watched one_refuses_and_one_reads_for_ever 3"), 2,
                    "error: bad input on rank 2");
}

TEST(WatchedProcesses, RefuseAnMpiWithoutThreads) {
  expect_one_report(mpirun(1, shared_memory, "watched no_threads 100"), 2,
                    "error: this MPI allows no threads");
}

TEST(WatchedProcesses, EndIfOneNeverStarts) {
  expect_one_report(mpirun(2, shared_memory, "watched one_never_starts 0.1",
                           R"(sh -c '[ $OMPI_COMM_WORLD_RANK = 1 ] && exec sleep 300; exec "$0" "$@"')"),
                    75, "for all ranks to start");
}

TEST(WatchedProcesses, EndIfOneFreezesInMpisLastCall) {
  expect_one_report(mpirun(2, shared_memory, "watched one_freezes_at_the_end 1"), 75,
                    "error: rank 1 on .* for all ranks to end");
}

}  // namespace
}  // namespace lockstep::testing
