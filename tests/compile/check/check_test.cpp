#include "compile/check/check.hpp"

#include <gmock/gmock.h>

#include "base/error.hpp"
#include "base/random.hpp"
#include "compile/compile.hpp"
#include "support/llama_job.hpp"

namespace lockstep {
namespace {

template <class... Parts>
auto is_rejected_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<RunError>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

/// Every rank's program, open to sabotage.
struct Ranks {
  explicit Ranks(const Job& job) {
    for (int64_t rank = 0; rank < job.mesh.ranks(); ++rank) programs.push_back(compile(job, rank));
  }

  void operator()() const {
    std::vector<Itinerary> itineraries;
    for (const Program& program : programs) {
      check_memory_use(program);
      itineraries.push_back(itinerary_of(program));
    }
    std::vector<const Itinerary*> by_rank(programs.size());
    std::ranges::transform(itineraries, by_rank.begin(), [](const Itinerary& lines) { return &lines; });
    check_collective_order(programs[0], by_rank);
  }

  std::vector<Call>& calls(size_t rank) { return programs[rank].routines["train"].calls; }
  Call& call(size_t rank, std::string_view label) {
    return *std::ranges::find_if(
        calls(rank), [&](const Call& each) { return programs[rank].labels[each.label] == label; });
  }
  Buffer& buffer(std::string_view name) {
    return *std::ranges::find(programs[0].buffers, name, &Buffer::name);
  }

  std::vector<Program> programs;
};

Ranks ranks_under(Zero zero) {
  Job job = testing::llama_job(testing::small_llama(3), DType::fp32, 4, 2);
  job.zero = zero;
  return Ranks(job);
}

TEST(Check, PassesWhatTheCompilerMakesOfRandomLayouts) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    uint64_t drawn = 0;
    const auto below = [&](uint64_t limit) {
      return static_cast<int64_t>(RandomStream(seed, "layout").bits(drawn++) % limit);
    };
    const std::array<int64_t, 6> sizes{1 + below(3), 1 + below(2), 1 + below(4),
                                       below(2),     below(2),     1 + below(3)};
    const auto [group, replicas, layers, tied, biased, micro_batches] = sizes;
    Job job = testing::llama_job(testing::small_llama(layers, tied == 1, biased == 1),
                                 below(2) == 0 ? DType::fp32 : DType::bf16, group * replicas, micro_batches);
    job.zero = {static_cast<int>(below(4)), group, below(2) == 0, below(2) == 0};
    job.recompute = {static_cast<Recompute::Mode>(below(3)), 1 + below(3)};
    job.materializes_attention = below(2) == 0;
    job.activates_in_backward = below(2) == 0;
    job.gradient_dtype = std::array{DType::fp32, DType::bf16, DType::fixed64}[static_cast<size_t>(below(3))];
    EXPECT_NO_THROW(Ranks{job}()) << "seed " << seed;
  }
}

TEST(Check, RejectsTwoCollectivesSwappedOnOneRankThoughTheirSizesAreEqual) {
  Ranks ranks = ranks_under({1});
  std::swap(ranks.call(2, "gather layers.1"), ranks.call(2, "gather layers.0"));
  // The swap alone would also be a race; waiting for the later of the two leaves only the wrong order.
  ranks.call(2, "F layers.0").waits = ranks.call(2, "F layers.1").waits;
  EXPECT_THAT(ranks,
              is_rejected_with("rank 2", "all_gather of weights layers.0", "all_gather of weights layers.1"));
}

TEST(Check, RejectsACollectiveThatOneRankHasOnAnotherStream) {
  Ranks ranks = ranks_under({0});
  ranks.programs[2].blocks[ranks.call(2, "reduce loss").block].stream = Stream::sharding;
  EXPECT_THAT(ranks, is_rejected_with("deadlock", "on the communication stream", "on the sharding stream"));
}

TEST(Check, RejectsRanksThatEnterTwoGroupsInOppositeOrders) {
  const Program program = ranks_under({3, 2}).programs[0];
  const Itinerary shards_first{"axis 1 all_reduce of a", "axis 2 all_reduce of b"};
  const Itinerary replicas_first{shards_first[1], shards_first[0]};
  const Itinerary shards_only{shards_first[0]};
  const Itinerary none;
  const auto check = [&](const std::vector<const Itinerary*>& by_rank) {
    return [=] { check_collective_order(program, by_rank); };
  };
  EXPECT_THAT(check({&shards_first, &replicas_first, &replicas_first, &shards_first}),
              is_rejected_with("deadlock"));
  EXPECT_THAT(check({&shards_only, &none, &none, &none}), is_rejected_with("rank 1", "finished"));
  EXPECT_NO_THROW(check({&shards_only, &shards_only, &none, &none})());
}

Ranks ranks_in(const testing::Layout& layout) {
  return Ranks(
      testing::job_for(testing::mixtral_of(testing::small_llama(2), 4, 2), layout, DType::fp32, 4, 8));
}

TEST(Check, RejectsTwoStagesThatBothSendFirst) {
  const Program program = ranks_in({.pipeline = {ScheduleKind::gpipe, 2}}).programs[0];
  const std::string forward = "axis 0 exchange, in F\t";
  const std::string backward = "axis 0 exchange, in B\t";
  const Itinerary first{forward + "to 1 x", backward + "from 1 x"};
  const Itinerary receives_first{forward + "from -1 x", backward + "to -1 x"};
  const Itinerary sends_first{receives_first[1], receives_first[0]};
  EXPECT_NO_THROW(check_collective_order(program, std::array{&first, &receives_first}));
  EXPECT_THAT([&] { check_collective_order(program, std::array{&first, &sends_first}); },
              is_rejected_with("deadlock", "rank 0 waits for rank 1"));
}

TEST(Check, RejectsAStageThatReceivesOneMicroBatchAsAnother) {
  Ranks ranks = ranks_in({.pipeline = {ScheduleKind::gpipe, 2}});
  EXPECT_NO_THROW(ranks());
  ranks.call(1, "hand over F layers.0").micro_batch = 1;
  EXPECT_THAT(ranks, is_rejected_with("micro-batch 0", "micro-batch 1", "hand over F layers.0"));
}

TEST(Check, RejectsARaceThatOnlyAFurtherRoundOfExpertsWouldMeet) {
  Ranks ranks = ranks_in({.dp = 2, .ep = 2});
  EXPECT_NO_THROW(ranks());
  const Loop& loop = ranks.programs[0].routine("train").loops.at(0);
  ranks.calls(0)[static_cast<size_t>(loop.calls.end - 1)].waits.clear();
  EXPECT_THAT(ranks, is_rejected_with("race", "all_to_all", "next_round"));
}

TEST(Check, RejectsADroppedWaitAndShowsBothInstructions) {
  Ranks ranks = ranks_under({3});
  ranks.call(1, "F layers.1").waits.clear();
  EXPECT_THAT(ranks, is_rejected_with("race", "gather layers.1", "all_gather", "F layers.1", "rms_norm"));

  ranks = ranks_under({0});
  ranks.call(0, "reduce layers.2").waits.clear();
  EXPECT_THAT(ranks, is_rejected_with("race", "gradients layers.2", "linear_weight_grad", "all_reduce"));
}

TEST(Check, RejectsAWaitForACallThatIsIssuedLater) {
  Ranks ranks = ranks_under({0});
  ranks.call(0, "F head").waits = {ranks.calls(0).size() - 1};
  EXPECT_THAT(ranks, is_rejected_with("F head", "issued later"));
}

TEST(Check, RejectsTwoLiveBuffersInOnePlace) {
  Ranks ranks = ranks_under({0});
  ranks.buffer("F layers.1 to W layers.1").offset = ranks.buffer("F layers.0 to W layers.0").offset;
  EXPECT_THAT(ranks,
              is_rejected_with("this reads F layers.0 to W layers.0", "hold F layers.1 to W layers.1"));

  ranks = ranks_under({0});
  ranks.buffer("F layers.1 to W layers.1").offset = ranks.buffer("m layers.0").offset;
  EXPECT_THAT(ranks, is_rejected_with("overlaps", "F layers.1"));
}

}  // namespace
}  // namespace lockstep
