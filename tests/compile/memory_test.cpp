#include <gmock/gmock.h>
#include <set>

#include "compile/compile.hpp"
#include "compile/program/allocate.hpp"
#include "support/llama_job.hpp"

namespace lockstep {
namespace {

Trunk llama_7b() {
  return {.layers = 32,
          .hidden = 4096,
          .ffn = 11008,
          .heads = 32,
          .kv_heads = 32,
          .head_dim = 128,
          .vocab = 32000,
          .rotary = {{}, std::vector<double>(64, 1)}};
}

/// The resident weights, gradients and optimizer state.
int64_t state_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Buffer& buffer : program.buffers)
    bytes += buffer.resident && buffer.content != Content::other ? buffer.bytes : 0;
  return bytes;
}

int64_t peak_bytes(const Job& job, Content content) {
  return peak_bytes_by_content(compile(job, 0))[static_cast<size_t>(content)];
}

TEST(Zero, KeepsTheStateBytesOfThePaperInEachStage) {
  constexpr int64_t p = 6'738'415'616;
  for (const int64_t n : {8, 64}) {
    Job job = testing::llama_job(llama_7b(), DType::bf16, n, 2);
    job.gradient_dtype = DType::bf16;
    for (int stage = 0;
         const int64_t expected : {16 * p, 4 * p + 12 * p / n, 2 * p + 14 * p / n, 16 * p / n}) {
      job.zero = {stage++};
      EXPECT_EQ(state_bytes(compile(job, n - 1)), expected) << "stage " << job.zero.stage << " on " << n;
    }
    job.zero.group = 4;
    EXPECT_EQ(state_bytes(compile(job, 5)), 16 * p / 4);
    job.moment_dtype = DType::bf16;
    EXPECT_EQ(state_bytes(compile(job, 5)), 12 * p / 4);
  }
}

TEST(Zero, HoldsOnlyAFewLayersWholeUnlessAskedToKeepThem) {
  constexpr int64_t layer = 202'383'360;
  constexpr int64_t p = 6'738'415'616;
  Job job = testing::llama_job(llama_7b(), DType::bf16, 64, 3);
  job.zero = {3};
  EXPECT_LE(compile(job, 0).arena_bytes - state_bytes(compile(job, 0)), (2 * 2 + 4 * 2 + 4) * layer);
  EXPECT_LE(peak_bytes(job, Content::weights), 2 * (p / 64 + 2 * layer));
  EXPECT_LE(peak_bytes(job, Content::gradients), 4 * (p / 64 + 2 * layer));
  job.zero.keep_weights = job.zero.keep_gradients = true;
  EXPECT_GE(peak_bytes(job, Content::weights), 2 * p);
  EXPECT_GE(peak_bytes(job, Content::gradients), 4 * p);
}

TEST(Zero, NeverHoldsABucketWholeTwiceHoweverLongWIsPostponed) {
  Trunk trunk = llama_7b();
  trunk.layers = 8;
  for (const ScheduleKind kind : schedule_kinds) {
    // The head, and experts on other ranks, get gradients in both B and W.
    const Job job =
        testing::job_for(testing::mixtral_of(trunk, 4, 2),
                         {.dp = 4, .ep = 2, .pipeline = {kind, 4, 2}, .zero = {2}}, DType::bf16, 8, 8);
    for (const int64_t rank : {0, 3}) {
      const Program program = compile(job, rank);
      std::set<std::string> whole;
      for (const Call& call : program.routine("train").calls) {
        const std::string& label = program.labels[call.label];
        if (label.starts_with("reduce ")) whole.erase(label.substr(7));
        ASSERT_TRUE(!label.starts_with("clear ") || whole.insert(label.substr(6)).second)
            << name_of(kind) << ": " << label;
      }
    }
  }
}

TEST(Zero, GathersALayerAheadAndOnceForBothRAndB) {
  Job job = testing::llama_job(testing::small_llama(3), DType::fp32, 2, 1);
  job.zero = {3};
  job.recompute = {Recompute::Mode::full, 2};
  const Program program = compile(job, 0);
  std::vector<std::string> order;
  for (const Call& call : program.routine("train").calls) {
    const std::string& label = program.labels[call.label];
    if (label.find("layers") != std::string::npos &&
        std::string_view("gFRB").find(label[0]) != std::string::npos) {
      order.push_back(label.substr(0, 1) + label.back());
    }
  }
  EXPECT_THAT(order, ::testing::ElementsAre("g0", "g1", "F0", "g2", "F1", "g2", "F2", "g0", "R2", "B2", "g1",
                                            "R0", "R1", "B1", "B0"));
}

TEST(Recomputation, KeepsLessInEachModeAndUnderFullOnlyEachSegmentsInput) {
  constexpr int64_t seq = 2048;
  const auto kept_per_layer = [](Recompute recompute, bool materialized) {
    const auto activations = [&](int64_t layers) {
      Trunk model = llama_7b();
      model.layers = layers;
      Job job = testing::llama_job(model, DType::bf16, 1, 1, seq);
      job.recompute = recompute;
      job.materializes_attention = materialized;
      return peak_bytes(job, Content::activations);
    };
    return (activations(16) - activations(8)) / 8;
  };
  constexpr int64_t hidden = 2 * seq * 4096;
  constexpr int64_t ffn = 2 * seq * 11008;
  constexpr int64_t scores = 2 * seq * seq * 32;
  constexpr int64_t per_token = 4 * seq;  // A norm's inverse, or one head's log-sum-exp.
  EXPECT_EQ(kept_per_layer({}, true), 8 * hidden + 3 * ffn + scores + 2 * per_token);
  EXPECT_EQ(kept_per_layer({}, false), 8 * hidden + 3 * ffn + 34 * per_token);
  EXPECT_EQ(kept_per_layer({Recompute::Mode::selective}, true), 6 * hidden + 2 * ffn);
  EXPECT_EQ(kept_per_layer({Recompute::Mode::full}, false), hidden);
  EXPECT_EQ(kept_per_layer({Recompute::Mode::full, 4}, false), hidden / 4);
}

TEST(Activations, OfAGatedMlpAreOnlyItsGateAndUpIfTheBackwardPassActivates) {
  constexpr int64_t seq = 2048;
  const auto activations = [](int64_t layers) {
    Trunk model = llama_7b();
    model.layers = layers;
    Job job = testing::llama_job(model, DType::bf16, 1, 1, seq);
    job.activates_in_backward = true;
    return peak_bytes(job, Content::activations);
  };
  EXPECT_EQ((activations(16) - activations(8)) / 8, seq * (2 * (8 * 4096 + 2 * 11008) + 34 * 4));
}

// The formulas are those of arXiv 2205.05198, for a layer with dropout masks. A gated layer of 8/3 h has as
// many activations as its plain one of 4 h.
TEST(Activations, FallWithTensorSequenceAndContextParallelismAsTheTextbookSays) {
  constexpr int64_t s = 2048;
  constexpr int64_t h = 3072;
  constexpr int64_t a = 24;
  const auto kept_per_layer = [](const testing::Layout& layout) {
    const auto activations = [&](int64_t layers) {
      const Trunk model{.layers = layers,
                        .hidden = h,
                        .ffn = 8 * h / 3,
                        .heads = a,
                        .kv_heads = a,
                        .head_dim = h / a,
                        .vocab = 32000,
                        .rotary = {{}, std::vector<double>(64, 1)}};
      return peak_bytes(testing::job_for(testing::graph_of(model), layout, DType::bf16, 1, s),
                        Content::activations);
    };
    return static_cast<double>(activations(16) - activations(8)) / 8 / (s * h);
  };
  // Ours has no masks to keep, 2 bytes for each score and not 5, and a little for each token and head.
  constexpr double scores = 2.0 * a * s / h;
  for (const int64_t degree : {1, 2, 4, 8}) {
    const auto t = static_cast<double>(degree);
    EXPECT_NEAR(kept_per_layer({.tp = degree}), 8 + 24 / t, 0.04);
    EXPECT_NEAR(kept_per_layer({.tp = degree, .materialized = true}), 8 + (24 + scores) / t, 0.04);
    EXPECT_NEAR(kept_per_layer({.tp = degree, .sp = true}), 32 / t, 0.04);
    EXPECT_NEAR(kept_per_layer({.tp = degree, .sp = true, .materialized = true}), (32 + scores) / t, 0.04);
    EXPECT_NEAR(kept_per_layer({.cp = degree}), 32 / t, 0.04);
    EXPECT_NEAR(kept_per_layer({.tp = 2, .sp = true, .cp = degree}), 16 / t, 0.04);
    EXPECT_EQ(kept_per_layer({.tp = degree, .sp = true, .recompute = {Recompute::Mode::full}}), 2 / t);
  }
}

TEST(Activations, OfAPipelinesFirstRankAreThoseOfTheMicroBatchesThatItsScheduleHasInFlight) {
  const auto activations = [](ScheduleKind kind, int64_t micro_batches) {
    return static_cast<double>(
        peak_bytes(testing::job_for(testing::graph_of(llama_7b()), {.pipeline = {kind, 4}}, DType::bf16,
                                    micro_batches, 512),
                   Content::activations));
  };
  const double one = activations(ScheduleKind::gpipe, 1);
  EXPECT_NEAR(activations(ScheduleKind::gpipe, 16) / one, 16, 1.6);
  EXPECT_NEAR(activations(ScheduleKind::one_f_one_b, 16) / one, 4, 0.4);
  EXPECT_EQ(activations(ScheduleKind::one_f_one_b, 32), activations(ScheduleKind::one_f_one_b, 16));
}

TEST(Recomputation, WhenSelectiveRepeatsNoProductWithAWeight) {
  Job job = testing::llama_job(testing::small_llama(), DType::fp32, 1, 1);
  job.recompute = {Recompute::Mode::selective};
  job.materializes_attention = true;
  std::vector<std::string_view> repeated;
  for (const Node& node : local_graph(job, job.tasks[0], 0).graph.nodes) {
    if (node.phase == Phase::recompute && node.section == 1) repeated.push_back(node.op.name());
  }
  EXPECT_THAT(repeated, ::testing::ElementsAre("rms_norm", "scores", "rms_norm", "gated_activation"));
}

}  // namespace
}  // namespace lockstep
