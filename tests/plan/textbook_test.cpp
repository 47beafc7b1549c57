#include <fmt/format.h>

#include "plan/scenarios.hpp"
#include "plan/search/estimate.hpp"
#include "support/refusal.hpp"

// The field's standard figures, from compiled programs. P is the parameters, and N the ranks.

namespace lockstep::testing {
namespace {

using plan::Activity;

plan::Plan ideal_plan(const Keys& keys, const Keys& more = {}) {
  plan::Scenario scenario = scenario_of(keys, more);
  scenario.accelerator = idealised(scenario.accelerator);
  return predict(scenario, {.every_rank = false});
}

double per_parameter(const plan::Plan& plan, int64_t bytes) {
  return static_cast<double>(bytes) / static_cast<double>(plan.parameters);
}

TEST(Textbook, ZeroKeepsItsBytesForEachParameterAndSendsItsElements) {
  for (const int n : {8, 64}) {
    const std::array bytes{16.0, 4 + 12.0 / n, 2 + 14.0 / n, 16.0 / n};
    for (size_t stage = 0; stage <= 3; ++stage) {
      const plan::Plan plan =
          ideal_plan({"model.config.num_hidden_layers=4", "model.config.vocab_size=64",
                      "train.grad_precision=bf16", fmt::format("cluster.devices={}", n),
                      fmt::format("train.global_batch={}", n), fmt::format("parallel.zero={}", stage)});
      EXPECT_THAT(per_parameter(plan, plan.state_bytes), is_within(1e-6, bytes.at(stage)));
      EXPECT_THAT(per_parameter(plan, plan.sent_bytes) / 2,
                  is_within(1e-3, (stage == 3 ? 3.0 : 2.0) * (n - 1) / n));
    }
  }
}

TEST(Textbook, HybridShardingAllReducesOnlyAShardAcrossGroups) {
  const plan::Plan plan = ideal_plan({"model.config.num_hidden_layers=4", "model.config.vocab_size=64",
                                      "train.grad_precision=bf16", "cluster.devices=32", "parallel.zero=3",
                                      "parallel.zero_group=8"});
  EXPECT_THAT(per_parameter(plan, plan.sent_bytes) / 2, is_within(1e-3, 3.0 * 7 / 8 + 2.0 * 3 / 4 / 8));
}

/// What one more layer adds to a figure, in units of b x s x h.
template <class Figure>
double per_layer(const Keys& keys, Figure figure) {
  const auto with = [&](int layers) {
    return static_cast<double>(
        figure(ideal_plan(keys, {fmt::format("model.config.n_layer={}", layers), "data.seq_len=2048"})));
  };
  return (with(4) - with(3)) / (2048.0 * 12288);
}

TEST(Textbook, AGptLayerSendsItsElementsOnEachAxis) {
  const auto sent = [](Activity axis, Keys keys) {
    keys.insert(keys.end(), {"model.source=gpt3-175b", "train.global_batch=1"});
    return per_layer(keys, [&](const plan::Plan& plan) { return plan.sent_by_activity[axis] / 2; });
  };
  EXPECT_THAT(sent(Activity::tp, {"parallel.tp=8"}), is_within(1e-6, 8.0 * 7 / 8));
  EXPECT_THAT(sent(Activity::tp, {"parallel.tp=8", "parallel.sp=true"}), is_within(1e-6, 10.0 * 7 / 8));
  EXPECT_THAT(sent(Activity::cp, {"parallel.cp=4"}), is_within(1e-6, 3 * 2.0 * 3 / 4))
      << "forward, and twice that backward";
  const plan::Plan piped =
      ideal_plan({"model.config.num_hidden_layers=2", "parallel.pp=2", "train.global_batch=3"});
  EXPECT_EQ(piped.sent_by_activity[Activity::pp], 3 * 1024 * 4096 * 2);
}

TEST(Textbook, AGptLayerKeepsNoMoreThanItsActivations) {
  const auto kept = [](Keys keys) {
    keys.insert(keys.end(), {"model.source=gpt3-175b", "train.global_batch=1"});
    return per_layer(
        keys, [](const plan::Plan& plan) { return plan.memory[static_cast<size_t>(Content::activations)]; });
  };
  const auto is_just_under = [](double bound) {
    return ::testing::AllOf(::testing::Le(bound * 1.001), ::testing::Gt(0.75 * bound));
  };
  constexpr double scores = 5.0 * 96 * 2048 / 12288;
  const std::string stored = "train.attention=materialized";
  EXPECT_THAT(kept({stored}), is_just_under(34 + scores));
  EXPECT_THAT(kept({stored, "parallel.tp=8"}), is_just_under(10 + (24 + scores) / 8));
  EXPECT_THAT(kept({stored, "parallel.tp=8", "parallel.sp=true"}), is_just_under((34 + scores) / 8));
  EXPECT_THAT(kept({"parallel.tp=8", "parallel.sp=true"}), is_just_under(34.0 / 8));
  EXPECT_THAT(kept({"train.recompute=full"}), is_just_under(2));
}

TEST(Textbook, APipelineIdlesForItsBubble) {
  for (const auto& [p, m, bubble] :
       {std::tuple{4, 1, 0.75}, {4, 8, 0.273}, {4, 32, 0.086}, {16, 8, 0.652}, {16, 64, 0.190}}) {
    for (const std::string schedule : {"gpipe", "1f1b"}) {
      const plan::Plan plan =
          ideal_plan({fmt::format("model.config.num_hidden_layers={}", p), "model.config.vocab_size=2",
                      "cluster.network_gbit=1e7", "cluster.per_node=1", fmt::format("parallel.pp={}", p),
                      fmt::format("train.global_batch={}", m), "parallel.schedule=" + schedule});
      EXPECT_NEAR(plan.share_of(Activity::bubble), bubble, 1e-3) << schedule << " " << p << " " << m;
    }
  }
}

TEST(Textbook, TrainingTakesSixFlopsForEachParameterAndToken) {
  const Keys run{"model.source=llama3-405b", "data.seq_len=16", "train.global_batch=1", "train.tokens=1e9",
                 "cluster.price_per_device_hour=2"};
  const plan::Plan plan = ideal_plan(run);
  EXPECT_NEAR(plan.mfu, 1, 1e-3);
  EXPECT_THAT(*plan.run_s * 15e3 / (365.25 * 86400), is_within(0.01, 1170)) << "years, for 15T tokens";
  EXPECT_THAT(plan.cost_of(*plan.run_s), is_within(1e-9, *plan.run_s / 3600 * 2));
  // A third more, but for the layer's last product, which the backward pass does not read.
  EXPECT_THAT(ideal_plan(run, {"train.recompute=full"}).step_s / plan.step_s,
              is_within(0.01, 1 + (1 - 16384 * 53248 / 3.19e9) / 3));
}

TEST(Textbook, CaseStudiesHaveLayoutsThatTheirModelsAllow) {
  int64_t studies = 0;
  for (const auto& file : std::filesystem::directory_iterator(LOCKSTEP_SOURCE_DIR "/examples/plans")) {
    RecordingLog log;
    const plan::Scenario scenario =
        plan::open_scenario(plan::on_devices(load_settings(file.path(), {})), log);
    EXPECT_TRUE(estimate(plan::Sketcher(scenario), plan::Layout::of(scenario.settings))) << file;
    ++studies;
  }
  EXPECT_GT(studies, 5);
}

TEST(Plan, OfARampAddsUpTheStepsOfEachSize) {
  const Keys run{"model.config.num_hidden_layers=2", "parallel.pp=2", "train.steps=10"};
  const auto step_s = [&](const std::string& batch) {
    return ideal_plan(run, {"train.global_batch=" + batch}).step_s;
  };
  EXPECT_THAT(*ideal_plan(run, {"train.global_batch=[[1, 2], [4, 8], [20, 4]]"}).run_s,
              is_within(1e-9, 3 * step_s("2") + 7 * step_s("8")));
}

TEST(Plan, IsRefusedForAnImpossibleLayoutOrAnAbsurdSize) {
  const auto planning = [](const Keys& keys) { return [keys] { ideal_plan(keys); }; };
  EXPECT_THAT(planning({"cluster.devices=12", "parallel.tp=8"}),
              is_refused_with("cluster.devices = 12", "16"));
  EXPECT_THAT(planning({"cluster.devices=16", "parallel.dp=4"}), is_refused_with("makes 4 ranks"));
  EXPECT_THAT(planning({"parallel.tp=3"}), is_refused_with("32 query heads"));
  EXPECT_THAT(planning({"cluster.devices=16", "train.global_batch=8"}), is_refused_with("does not divide"));
  EXPECT_THAT(planning({"cluster.devices=1e9"}), is_refused_with("1048576"));
  EXPECT_THAT(planning({"train.global_batch=1000000"}), is_refused_with("the planner's limit"));
}

}  // namespace
}  // namespace lockstep::testing
