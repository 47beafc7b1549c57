

#include <gtest/gtest.h>

#include <cstring>

#include <set>

#include "backends/cpu/cpu.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/trials/cases.hpp"
#include "backends/trials/tolerance.hpp"

namespace lockstep::cpu::testing {
namespace {

using namespace trials;

/// Takes oneDNN's fp32 format on any processor, and like oneDNN only the shapes that it was told of.
class RigidMultiplier final : public Multiplier {
 public:
  RigidMultiplier() : Multiplier(onednn_format(DType::fp32)) {}
  void expect(const ProductShape& shape) override { expected_.insert(shape); }

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
           Lookahead& /*ahead*/) const override {
    EXPECT_TRUE(expected_.contains({c.rows, c.columns, b.depth}));
    EXPECT_TRUE(a.columns == b.depth && a.is_dense() && c.is_dense() && !adds);
    for (int64_t index = 0; index < ceil_div(c.columns, b.row_stride); ++index) {
      const Matrix part = c.column_block(piece_of({0, c.columns}, b.row_stride, index));
      const Matrix panel{b.data + index * b.panel_stride * size_of(DType::fp32), DType::fp32, b.depth,
                         part.columns, b.row_stride};
      Scratch with_panel = scratch;
      own_.multiply(a, own_.right(panel, with_panel), part, false, scratch);
    }
  }

  VectorMultiplier own_;
  std::set<ProductShape> expected_;
};

Multipliers only_ours(int /*threads*/) { return {}; }
Multipliers rigid(int /*threads*/) { return {std::make_unique<RigidMultiplier>()}; }
Multipliers onednn_where_native(int threads) {
  const auto if_native = [&](DType dtype) {
    return onednn_is_native(dtype) ? make_onednn_multiplier(dtype, threads) : nullptr;
  };
  return {if_native(DType::fp32), if_native(DType::bf16)};
}

void expect_twins_in(const Trial& trial, bool awkward) {
  const Memory expected = trial.expected();
  const double error = allowed_error(trial.signature(), Arithmetic::fp32);
  std::vector routes{std::pair{"this machine's", &Multipliers::for_this_machine}};
  if (trial.signature().cost().flops > 0) {
    routes.insert(routes.end(), {{"ours", only_ours}, {"rigid", rigid}, {"oneDNN", onednn_where_native}});
  }
  for (const auto& [name, multipliers] : routes) {
    const Memory alone = trial.run(*open_device(1, multipliers(1)), workspace_bytes);
    EXPECT_EQ(trial.differences(alone, expected, error), "") << name;
    const int threads = awkward ? 3 : 2;
    const Memory shared = trial.run(*open_device(threads, multipliers(threads)), workspace_bytes);
    EXPECT_EQ(std::memcmp(shared.data(), alone.data(), alone.size()), 0) << name << " on " << threads;
  }
  if (!awkward) return;
  for_each_target([&] {
    EXPECT_EQ(trial.differences(trial.run(*open_device(1, {}), workspace_bytes), expected, error), "")
        << vector::target_name();
  });
}

/// Compares the cpu kernel with the reference kernel in both types and layouts, on every instruction set and
/// multiplier that the machine has, and its bits on several threads with those on one.
void expect_twins(const Maker& make) {
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    for (const bool awkward : {false, true}) {
      const Trial trial(make(dtype), awkward ? Trial::Layout::awkward : Trial::Layout::dense);
      SCOPED_TRACE(fmt::format("{}, {}, {}", trial.signature().op.name(), name_of(dtype),
                               awkward ? "awkward" : "dense"));
      expect_twins_in(trial, awkward);
    }
  }
}

class ExpertKernel : public ::testing::TestWithParam<Case> {};

TEST_P(ExpertKernel, AgreesWithItsReferenceTwin) { expect_twins(GetParam().make); }

INSTANTIATE_TEST_SUITE_P(Cases, ExpertKernel, ::testing::ValuesIn(expert_cases()),
                         [](const auto& each) { return each.param.name; });

TEST(DenseProducts, AgreeWithTheirTwinsOnEveryMultiplier) {
  for (const auto& [tokens, in, out] : {std::array<int64_t, 3>{131, 70, 97}, {7, 783, 33}, {5, 17, 790}}) {
    const Shape rows{{Dim::batch, 1}, {Dim::seq, tokens}};
    const Shape x = rows.followed_by({{Dim::hidden, in}});
    const Shape y = rows.followed_by({{Dim::ffn, out}});
    const Shape weight{{Dim::ffn, out}, {Dim::hidden, in}};
    expect_twins([&](DType dtype) { return Example{ops::Linear{}, {{{dtype, x}}, {{dtype, weight}}}}; });
    expect_twins([&](DType dtype) {
      return Example{ops::Linear{{}, 1, true}, {{{dtype, x}}, {{dtype, weight}}, {{dtype, y.features()}}}};
    });
    expect_twins(
        [&](DType dtype) { return Example{ops::LinearInputGrad{}, {{{dtype, y}}, {{dtype, weight}}}}; });
    expect_twins([&](DType dtype) {
      return Example{ops::LinearWeightGrad{}, {{{dtype, x}}, {{dtype, y}}}, {{{DType::fp32, weight}}}};
    });
  }
}

}  // namespace
}  // namespace lockstep::cpu::testing
