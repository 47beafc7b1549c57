#include <gmock/gmock.h>

#include "runtime/steps.hpp"

namespace lockstep::testing {
namespace {

std::string name_of_layout(const ::testing::TestParamInfo<Layout>& info) {
  const auto& [dp, tp, sp, cp, ep, pipeline, zero, recompute, materialized, micro_batch] = info.param;
  std::string name = fmt::format("{}_dp{}_tp{}{}_cp{}_ep{}_pp{}_{}_zero{}_recompute{}", info.index, dp, tp,
                                 sp ? "sp" : "", cp, ep, pipeline.ranks, name_of(pipeline.kind), zero.stage,
                                 static_cast<int>(recompute.mode));
  std::ranges::replace(name, '-', '_');
  return name;
}

constexpr Recompute selective{Recompute::Mode::selective};
constexpr Recompute full{Recompute::Mode::full, 2};

/// With biases, a window, and dropout both in attention and on a residual branch.
GraphMaker demanding_dense(bool tied) {
  Llama model = small_llama(3, tied, true);
  model.window = 3;
  model.attention_dropout = 0.2F;
  return [model](const Workload& workload) {
    return build_graph(model, workload, [&](Decoder& net, ValueId x) {
      const Shape ffn{{Dim::ffn, model.ffn}};
      const auto gate_up = net.linears(x, {{"gate", ffn}, {"up", ffn}}, true);
      return net.dropout(net.linear(net.gated_activation(gate_up[0], gate_up[1]),
                                    {"down", {{Dim::hidden, model.hidden}}}, true),
                         0.3F);
    });
  };
}

GraphMaker small_mixtral() { return graph_of(Mixtral{small_llama(2, true), 6, 2}); }

class LayoutsOfWholeLayers : public ::testing::TestWithParam<Layout> {
 protected:
  static GraphMaker model() {
    return demanding_dense(GetParam().dp % 2 == 1 || GetParam().pipeline.ranks > 1);
  }
};

TEST_P(LayoutsOfWholeLayers, AccumulateOneRanksGradientsOnBothSteps) {
  expect_same_training(train_twice(model(), GetParam()), train_twice(model(), {}));
}

TEST_P(LayoutsOfWholeLayers, KeepOneRanksBitsInExactMode) {
  const Batch exact{.gradients = DType::fixed64};
  expect_same_bits(train_twice(model(), GetParam(), exact), train_twice(model(), {}, exact));
}

INSTANTIATE_TEST_SUITE_P(Data, LayoutsOfWholeLayers,
                         ::testing::Values(Layout{.dp = 3}, Layout{.dp = 3, .zero = {1}},
                                           Layout{.dp = 3, .zero = {2}}, Layout{.dp = 3, .zero = {3}},
                                           Layout{.dp = 12, .zero = {3}}, Layout{.dp = 4, .zero = {1, 2}},
                                           Layout{.dp = 6, .zero = {2, 3}}, Layout{.dp = 6, .zero = {3, 2}},
                                           Layout{.dp = 4, .zero = {3, 2, true, true}},
                                           Layout{.dp = 2, .zero = {2, 0, false, true}},
                                           Layout{.zero = {3}, .recompute = selective},
                                           Layout{.dp = 3, .zero = {3}, .recompute = full}),
                         name_of_layout);

// The model's table is tied, so two stages hold it, and scatter it over their ranks.
INSTANTIATE_TEST_SUITE_P(
    Pipelines, LayoutsOfWholeLayers,
    ::testing::Values(
        Layout{.dp = 2, .pipeline = {ScheduleKind::one_f_one_b, 2}, .zero = {1}},
        Layout{.pipeline = {ScheduleKind::gpipe, 5}},
        Layout{.dp = 2, .pipeline = {ScheduleKind::interleaved, 2, 2}, .zero = {3}, .recompute = full},
        Layout{.dp = 2, .pipeline = {ScheduleKind::zb_h1, 3}, .zero = {2}},
        Layout{.pipeline = {ScheduleKind::zb_h2, 4}, .recompute = selective},
        Layout{.dp = 3, .pipeline = {ScheduleKind::zb_v, 2}, .zero = {3, 0, true, true}},
        Layout{.dp = 2, .pipeline = {ScheduleKind::dualpipe, 4}, .zero = {2}},
        Layout{.dp = 2, .pipeline = {ScheduleKind::dualpipe_v, 2}, .zero = {3}}),
    name_of_layout);

/// Neither its rows nor its sequence divide evenly.
constexpr Batch odd_batch{4, 7};

class SplitLayers : public ::testing::TestWithParam<Layout> {};

TEST_P(SplitLayers, GiveOneRanksGradientsAndDropoutMasks) {
  const GraphMaker model = demanding_dense(GetParam().sp);
  expect_same_training(train_twice(model, GetParam(), odd_batch), train_twice(model, {}, odd_batch));
}

INSTANTIATE_TEST_SUITE_P(Executor, SplitLayers,
                         ::testing::Values(Layout{.tp = 2}, Layout{.tp = 2, .sp = true, .micro_batch = 2},
                                           Layout{.tp = 6},
                                           Layout{.tp = 6, .sp = true, .recompute = selective},
                                           Layout{.cp = 2}, Layout{.cp = 7, .zero = {3}},
                                           Layout{.cp = 3, .recompute = full, .micro_batch = 2},
                                           Layout{.tp = 2, .cp = 3, .materialized = true, .micro_batch = 2},
                                           Layout{.dp = 2,
                                                  .tp = 2,
                                                  .sp = true,
                                                  .cp = 2,
                                                  .pipeline = {ScheduleKind::zb_v, 2},
                                                  .zero = {2},
                                                  .recompute = full}),
                         name_of_layout);

class ExpertLayouts : public ::testing::TestWithParam<Layout> {};

// The balance loss is on, and large.
TEST_P(ExpertLayouts, GiveOneRanksGradients) {
  expect_same_training(train_twice(small_mixtral(), GetParam()), train_twice(small_mixtral(), {}));
}

INSTANTIATE_TEST_SUITE_P(
    Executor, ExpertLayouts,
    ::testing::Values(Layout{.micro_batch = 2}, Layout{.tp = 2}, Layout{.dp = 6, .ep = 6},
                      Layout{.dp = 6, .ep = 3, .zero = {2, 2}},
                      Layout{.dp = 2, .cp = 3, .ep = 2, .zero = {3}, .recompute = selective},
                      Layout{.dp = 2, .tp = 2, .sp = true, .ep = 2, .recompute = full},
                      Layout{.dp = 2, .ep = 2, .pipeline = {ScheduleKind::dualpipe, 2}, .zero = {1}}),
    name_of_layout);

TEST(ExactModeWithSplitLayers, KeepsItsBitsUnderAnotherDataDegreeZeroPipelineAndRecomputation) {
  const Batch exact{4, 6, DType::fixed64};
  Layout layout{.tp = 2, .sp = true, .cp = 2, .ep = 2};
  const Trained few = train_twice(small_mixtral(), layout, exact);
  layout.dp = 2;
  layout.pipeline = {ScheduleKind::zb_h1, 2};
  layout.zero = {3};
  layout.recompute = full;
  expect_same_bits(train_twice(small_mixtral(), layout, exact), few);
  expect_same_training(few, train_twice(small_mixtral(), {}, exact));
}

}  // namespace

}  // namespace lockstep::testing
