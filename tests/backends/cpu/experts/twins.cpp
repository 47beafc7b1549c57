#include "backends/cpu/experts/twins.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <limits>
#include <set>

#include "backends/cpu/cpu.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/reference/reference.hpp"

namespace lockstep::cpu::testing {
namespace {

/// A thousand fp32 terms err by about the root of that many roundings.
constexpr double allowed_error = 32 * double{std::numeric_limits<float>::epsilon()};

/// Takes oneDNN's fp32 format on any processor, and like oneDNN only the shapes that it was told of.
class RigidMultiplier final : public Multiplier {
 public:
  RigidMultiplier() : Multiplier(onednn_format(DType::fp32)) {}
  void expect(const ProductShape& shape) override { expected_.insert(shape); }

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch) const override {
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
  const Memory expected = trial.run(*reference::open_device(), reference::workspace_bytes);
  std::vector routes{std::pair{"this machine's", &Multipliers::for_this_machine}};
  if (trial.signature().cost().flops > 0) {
    routes.insert(routes.end(), {{"ours", only_ours}, {"rigid", rigid}, {"oneDNN", onednn_where_native}});
  }
  for (const auto& [name, multipliers] : routes) {
    const Memory alone = trial.run(*open_device(1, multipliers(1)), workspace_bytes);
    EXPECT_EQ(trial.differences(alone, expected, allowed_error), "") << name;
    const int threads = awkward ? 3 : 2;
    const Memory shared = trial.run(*open_device(threads, multipliers(threads)), workspace_bytes);
    EXPECT_EQ(std::memcmp(shared.data(), alone.data(), alone.size()), 0) << name << " on " << threads;
  }
  if (!awkward) return;
  for_each_target([&] {
    EXPECT_EQ(trial.differences(trial.run(*open_device(1, {}), workspace_bytes), expected, allowed_error), "")
        << vector::target_name();
  });
}

}  // namespace

void expect_twins(const std::function<Example(DType)>& make) {
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    for (const bool awkward : {false, true}) {
      const Trial trial(make(dtype), awkward ? Trial::Layout::awkward : Trial::Layout::dense);
      SCOPED_TRACE(fmt::format("{}, {}, {}", trial.signature().op.name(), name_of(dtype),
                               awkward ? "awkward" : "dense"));
      expect_twins_in(trial, awkward);
    }
  }
}

}  // namespace lockstep::cpu::testing
