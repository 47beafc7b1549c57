#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "backends/cuda/cudnn/frontend.hpp"
#include "backends/gpu/plans/attention.hpp"
#include "compile/compile.hpp"
#include "models/model.hpp"
#include "models/presets.hpp"
#include "support/llama_job.hpp"

// The real cudnn-frontend judges the graphs of real programs, as far as it can without a GPU.

namespace lockstep::testing {
namespace {

using gpu::FusedCall;

constexpr std::array architectures{80, 90, 100};
/// Less than a run has, so that the presets are split in more ways.
constexpr int64_t tight_cap = 512 << 20;

/// Of a preset cut down to two layers.
std::vector<Signature> attention_in(std::string_view preset, const Layout& layout, int64_t seq,
                                    int64_t rank = 0) {
  const std::string_view config = find_preset(preset).value().text;
  const bool is_gpt = preset.starts_with("gpt");
  const Model model = read_model(
      config, preset, is_gpt ? R"({"n_layer": 2, "attn_pdrop": 0})" : R"({"num_hidden_layers": 2})");
  const GraphMaker unmasked = [&](Workload workload) {
    workload.one_document = true;
    return model.graph(workload);
  };
  std::vector<Signature> signatures =
      compile(job_for(unmasked, layout, DType::bf16, 1, seq), rank).signatures;
  std::erase_if(signatures, [](const Signature& each) {
    return !each.op.as<ops::Attention>() && !each.op.as<ops::AttentionGrad>();
  });
  return signatures;
}

Signature with_window_and_no_cap(Signature signature, int64_t window) {
  const auto change = [&](auto op) {
    op.rule = {op.rule.scale, window};
    signature.op = op;
  };
  if (const auto* forward = signature.op.as<ops::Attention>()) change(*forward);
  if (const auto* gradient = signature.op.as<ops::AttentionGrad>()) change(*gradient);
  return signature;
}

std::vector<FusedCall> distinct_calls_of(const gpu::FusedPlan& plan) {
  std::vector<FusedCall> calls;
  for (const gpu::FusedShare& share : plan.shares()) {
    for (const gpu::MaskedRectangle& rectangle : plan.rectangles) {
      const FusedCall call = plan.call_for(share, rectangle);
      if (std::ranges::count(calls, call) == 0) calls.push_back(call);
    }
  }
  return calls;
}

class CudnnGraphs : public ::testing::Test {
 protected:
  void expect_valid(const Signature& signature) {
    const gpu::FusedPlan plan = gpu::plan_fused(signature, tight_cap);
    ASSERT_EQ(plan.obstacle, "");
    for (const FusedCall& call : distinct_calls_of(plan)) {
      const auto& q = call.tensors[FusedCall::q].dims;
      const bool is_square = q[2] == call.tensors[FusedCall::k].dims[2];
      if (call.mask == gpu::FixedMask::none) met_.insert("unmasked");
      if (call.mask == gpu::FixedMask::fading) met_.insert("fading");
      if (call.mask == gpu::FixedMask::causal) met_.insert(is_square ? "square" : "bottom right");
      if (call.window > 0) met_.insert("window");
      if (q[0] < plan.problem.entries) met_.insert("some entries");
      if (q[1] < plan.problem.heads())
        met_.insert(q[1] < plan.problem.group ? "part of a group" : "some groups");
      for (const int architecture : architectures) expect_verdict(call, architecture, plan.problem);
    }
  }

  void expect_verdict(const FusedCall& call, int architecture, const gpu::AttentionProblem& problem) {
    const cuda::cudnn::Validation validation = cuda::cudnn::validate(call, architecture);
    if (gpu::obstacle_on(architecture, problem).empty()) {
      EXPECT_EQ(validation.refusal, "") << "sm_" << architecture;
      EXPECT_TRUE(validation.tensors == call.tensors);
    } else if (call.backward) {
      EXPECT_THAT(validation.refusal, ::testing::HasSubstr("hidden_dim")) << "sm_" << architecture;
      met_.insert(
          fmt::format("{}/{} refused on sm_{}", problem.key_width, problem.value_width, architecture));
    }
  }

  std::set<std::string> met_;
};

TEST_F(CudnnGraphs, AreValidForEveryPresetOrRefusedWhereWeTakeTheTiledForm) {
  for (const EmbeddedFile& file : preset_files()) {
    const std::string_view preset = file.stem();
    SCOPED_TRACE(preset);
    // Gemma 2's soft cap rules cuDNN out, but its heads are the only ones of 256.
    for (const Signature& signature : attention_in(preset, {.micro_batch = 4}, 1024))
      expect_valid(with_window_and_no_cap(signature, 0));
  }
  EXPECT_THAT(met_, ::testing::UnorderedElementsAre("square", "some entries", "some groups",
                                                    "192/128 refused on sm_80", "256/256 refused on sm_80",
                                                    "256/256 refused on sm_100"));
}

TEST_F(CudnnGraphs, AreValidForLongSequencesWhichAreSplit) {
  for (const int64_t seq : {4096, 8192, 32768}) {
    for (const Signature& signature : attention_in("llama3-8b", {}, seq)) {
      for (const int64_t window : {0, 4096}) expect_valid(with_window_and_no_cap(signature, window));
    }
  }
  EXPECT_THAT(met_, ::testing::UnorderedElementsAre("square", "bottom right", "window", "some groups",
                                                    "part of a group"));
}

TEST_F(CudnnGraphs, AreValidForEveryBlockOfARing) {
  for (int64_t rank = 0; rank < 4; ++rank) {
    for (const Signature& signature : attention_in("llama3-8b", {.cp = 4}, 8192, rank)) {
      for (const int64_t window : {0, 1500, 4096}) expect_valid(with_window_and_no_cap(signature, window));
    }
  }
  EXPECT_THAT(met_, ::testing::UnorderedElementsAre("square", "unmasked", "window", "fading"));
}

TEST(CudnnGraph, IsRefusedWithAMaskAndMoreQueriesThanKeys) {
  FusedCall call = distinct_calls_of(
      gpu::plan_fused(attention_in("llama3-8b", {}, 64)[0], gpu::attention_workspace_cap))[0];
  call.tensors[FusedCall::k].dims[2] = call.tensors[FusedCall::v].dims[2] = 32;
  for (const gpu::FixedMask mask : {gpu::FixedMask::causal, gpu::FixedMask::fading}) {
    call.mask = mask;
    EXPECT_THAT(cuda::cudnn::validate(call, 90).refusal, ::testing::HasSubstr("max_s_q"));
  }
}

}  // namespace
}  // namespace lockstep::testing
