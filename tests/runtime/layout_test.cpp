#include <gmock/gmock.h>

#include <mutex>

#include "backends/local/local.hpp"
#include "base/random.hpp"
#include "compile/compile.hpp"
#include "runtime/executor.hpp"
#include "runtime/messages.hpp"
#include "runtime/verify.hpp"
#include "support/llama_job.hpp"

// Whole steps on the local transport and the reference back end, which is also what ThreadSanitizer watches.

namespace lockstep {
namespace {

constexpr int64_t row_tokens = 4;
constexpr int64_t batch_rows = 12;

struct Trained {
  std::vector<std::vector<float>> weights{};  ///< Of all buckets, after each step.
  std::vector<double> squared_norms{};
  int64_t sent_bytes = 0;  ///< By rank 0, in the last step.
};

/// Two steps of plain SGD, so that each step's change is its gradient.
Trained train_twice(int64_t dp, const std::function<void(Job&)>& configure, const Llama& model,
                    int64_t rows = batch_rows) {
  Job job = testing::llama_job(model, DType::fp32, dp, rows / dp, row_tokens);
  job.tasks[0].optimizer = ops::Sgd{};
  configure(job);
  Trained result{{{}, {}}};
  std::mutex mutex;
  run_local_ranks(dp, [&](Transport& transport) {
    const Program program = compile(job, transport.rank());
    verify_programs(program, *open_everyone(transport));
    const std::unique_ptr<Device> device = reference::open_device();
    Executor executor(program, *device, transport);
    const auto for_each_shard = [&](auto use) {
      int64_t first = 0;
      for (size_t index = 0; const Bucket& bucket : program.parameters.buckets()) {
        const BucketState& state = program.state[index++];
        std::vector<float> shard(static_cast<size_t>(bucket.owned.size()));
        use(shard, first + bucket.owned.begin, state.weights,
            4 * (bucket.owned.begin - state.resident_weights.begin));
        first += bucket.elements;
      }
    };
    for_each_shard([&](std::vector<float>& shard, int64_t first, BufferId buffer, int64_t offset) {
      RandomStream(0, "weights").fill_normal(first, 0.5F, shard);
      executor.upload(std::as_bytes(std::span(shard)), buffer, offset);
    });
    for (std::vector<float>& weights : result.weights) {
      for (int64_t m = 0; m < rows / dp; ++m) {
        const auto row = static_cast<int32_t>(m * dp + transport.rank());
        const std::array<int32_t, row_tokens + 1> text{row, 3, 16 - row, row / 2, 1};
        executor.write("train", port::tokens, std::span<const int32_t>(text).first(row_tokens), m);
        executor.write("train", port::targets, std::span<const int32_t>(text).last(row_tokens), m);
        executor.write("train", port::positions, std::span<const int32_t>(std::array{0, 1, 2, 3}), m);
      }
      const ops::StepScalars scalars{1, 0.1, static_cast<double>(rows * row_tokens)};
      executor.write("train", step_scalars_port, std::span(&scalars, 1));
      const int64_t sent_before = transport.sent_bytes();
      executor.run("train");

      const std::lock_guard lock(mutex);
      weights.resize(static_cast<size_t>(program.parameters.logical_elements()));
      for_each_shard([&](std::vector<float>& shard, int64_t first, BufferId buffer, int64_t offset) {
        executor.download(buffer, std::as_writable_bytes(std::span(shard)), offset);
        std::ranges::copy(shard, weights.begin() + first);
      });
      if (transport.rank() > 0) continue;
      result.sent_bytes = transport.sent_bytes() - sent_before;
      executor.read("train", squared_norm_port, std::span(&result.squared_norms.emplace_back(), 1));
    }
  });
  return result;
}

struct DataLayout {
  int64_t dp;
  Zero zero;
  Recompute recompute{};
};

std::string name_of_layout(const ::testing::TestParamInfo<DataLayout>& info) {
  const auto& [dp, zero, recompute] = info.param;
  return fmt::format("dp{}_zero{}_group{}{}{}_recompute{}", dp, zero.stage, zero.group,
                     zero.keep_weights ? "_keep_weights" : "", zero.keep_gradients ? "_keep_gradients" : "",
                     static_cast<int>(recompute.mode));
}

class DataLayouts : public ::testing::TestWithParam<DataLayout> {
 protected:
  /// On one rank, and then in the layout.
  static std::pair<Trained, Trained> both_with(DType gradients) {
    const Llama model = testing::small_llama(3, GetParam().dp % 2 == 1, true);
    const auto in_layout = [&](Job& job) {
      job.gradient_dtype = gradients;
      job.zero = GetParam().zero;
      job.recompute = GetParam().recompute;
    };
    return {train_twice(
                1, [&](Job& job) { job.gradient_dtype = gradients; }, model),
            train_twice(GetParam().dp, in_layout, model)};
  }
};

TEST_P(DataLayouts, AccumulateOneRanksGradientsOnBothSteps) {
  const auto [one, many] = both_with(DType::fp32);
  for (size_t step = 0; step < 2; ++step) {
    EXPECT_THAT(many.weights[step], ::testing::Pointwise(::testing::FloatNear(2e-6F), one.weights[step]));
    EXPECT_NEAR(many.squared_norms[step] / one.squared_norms[step], 1, 1e-5);
  }
  EXPECT_NE(one.weights[0], one.weights[1]);
}

TEST_P(DataLayouts, KeepOneRanksBitsInExactMode) {
  const auto [one, many] = both_with(DType::fixed64);
  EXPECT_TRUE(many.weights == one.weights);
  EXPECT_EQ(many.squared_norms, one.squared_norms);
  EXPECT_NE(one.weights[0], one.weights[1]);
}

INSTANTIATE_TEST_SUITE_P(Executor, DataLayouts,
                         ::testing::Values(DataLayout{3, {0}}, DataLayout{3, {1}}, DataLayout{3, {2}},
                                           DataLayout{3, {3}}, DataLayout{12, {3}}, DataLayout{4, {1, 2}},
                                           DataLayout{6, {2, 3}}, DataLayout{6, {3, 2}},
                                           DataLayout{4, {3, 2, true, true}},
                                           DataLayout{2, {2, 0, false, true}},
                                           DataLayout{1, {3}, {Recompute::Mode::selective}},
                                           DataLayout{3, {3}, {Recompute::Mode::full, 2}}),
                         name_of_layout);

TEST(Zero, SendsWhatThePaperSays) {
  Llama model = testing::small_llama(4);
  model.hidden = 40;
  model.ffn = 64;
  constexpr int64_t n = 4;
  const Program program = compile(testing::llama_job(model, DType::fp32, 1, 1), 0);
  const auto p = static_cast<double>(program.parameters.logical_elements());
  // The embedding's backward pass reads no weight, and the head's two passes share a gather.
  const auto gathered_once = static_cast<double>(program.parameters.buckets().front().elements +
                                                 program.parameters.buckets().back().elements);
  const double stage_3 = 3 * p - gathered_once;
  const auto expect_elements = [&](Zero zero, int64_t passes, double elements) {
    const Trained trained = train_twice(n, [&](Job& job) { job.zero = zero; }, model, n * passes);
    EXPECT_NEAR(static_cast<double>(trained.sent_bytes), 4 * elements,
                100)  // The loss and the norm are the rest.
        << "stage " << zero.stage << ", " << passes << " micro-batches";
  };
  constexpr double others = (n - 1.0) / n;
  for (const int stage : {0, 1, 2}) expect_elements({stage}, 1, 2 * p * others);
  expect_elements({3}, 1, stage_3 * others);
  expect_elements({3, 2}, 1, stage_3 / 2 + 2 * (p / 2) / 2);

  expect_elements({1}, 3, 2 * p * others);
  expect_elements({2}, 3, (3 + 1) * p * others);
  expect_elements({2, 0, false, true}, 3, 2 * p * others);
  expect_elements({3, 0, true, true}, 3, 2 * p * others);
}

}  // namespace
}  // namespace lockstep
