#include "backends/cpu/kernels.hpp"

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <cstring>

#include <set>

#include "backends/cpu/cpu.hpp"
#include "backends/cpu/product_rate.hpp"
#include "backends/cpu/products/onednn_matmul.hpp"
#include "backends/cpu/targets.hpp"
#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/multiply.hpp"
#include "backends/trials/cases.hpp"
#include "backends/trials/tolerance.hpp"

namespace lockstep::cpu::testing {
namespace {

using namespace trials;

/// Takes oneDNN's formats on any processor: oneDNN itself unpacks the panels, and then multiplies in fp32.
class UnpackingMultiplier final : public Multiplier {
 public:
  explicit UnpackingMultiplier(DType dtype) : Multiplier(onednn_format(dtype)) {}
  void expect(const ProductShape& shape) override { expected_.insert(shape); }

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
           Lookahead& /*ahead*/) const override {
    EXPECT_TRUE(expected_.contains({c.rows, c.columns, b.depth}));
    EXPECT_TRUE(a.dtype == format().dtype && a.is_dense() && c.is_dense() && !adds);
    using Tag = dnnl::memory::format_tag;
    const Matrix left = scratch.take_matrix(DType::fp32, a.rows, a.columns);
    const Matrix right = scratch.take_matrix(DType::fp32, b.depth, b.columns);
    vector::copy(a, left);
    dnnl::memory packed(packed_layout(a.dtype, b.depth, b.columns), engine_, b.data);
    dnnl::memory plain({{b.depth, b.columns}, onednn_type(DType::fp32), Tag::ab}, engine_, right.data);
    dnnl::reorder(packed, plain).execute(dnnl::stream(engine_), packed, plain);
    dnnl::sgemm('N', 'N', c.rows, c.columns, b.depth, 1, left.at<float>(0), left.columns, right.at<float>(0),
                right.columns, 0, c.at<float>(0), c.columns);
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::set<ProductShape> expected_;
};

/// Takes the format of our own bf16 kernel on any processor, in plain loops.
class PlainPairMultiplier final : public Multiplier {
 public:
  PlainPairMultiplier() : Multiplier(Bf16Multiplier().format()) {}
  void expect(const ProductShape& /*shape*/) override {}

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
           Lookahead& /*ahead*/) const override {
    const Matrix left = scratch.take_matrix(DType::fp32, a.rows, a.columns);
    vector::copy(a, left);
    const Matrix right = scratch.take_matrix(DType::fp32, b.depth, b.columns);
    const int64_t width = format().panel_width;
    const auto* halves = reinterpret_cast<const BFloat16*>(b.data);
    for (int64_t i = 0; i < b.depth * b.columns; ++i) {
      const int64_t row = i / b.columns;
      const int64_t column = i % b.columns;
      const int64_t word = column / width * b.panel_stride + row / 2 * b.row_stride + column % width;
      reinterpret_cast<float*>(right.data)[i] = static_cast<float>(halves[2 * word + row % 2]);
    }
    dnnl::sgemm('N', 'N', c.rows, c.columns, b.depth, 1, left.at<float>(0), left.columns, right.at<float>(0),
                right.columns, adds ? 1 : 0, c.at<float>(0), c.row_stride);
  }
};

Multipliers unpacking_multipliers() {
  return {std::make_unique<UnpackingMultiplier>(DType::fp32),
          std::make_unique<UnpackingMultiplier>(DType::bf16)};
}

/// A trial with the reference back end's result.
struct Comparison {
  Comparison(const Example& example, Trial::Layout layout)
      : trial(example, layout), expected(trial.expected()) {}

  std::string differences_on(Device& device, bool bf16_factors = false) const {
    const Arithmetic arithmetic = bf16_factors ? Arithmetic::bf16_factors : Arithmetic::fp32;
    return trial.differences(trial.run(device, workspace_bytes), expected,
                             allowed_error(trial.signature(), arithmetic));
  }

  Trial trial;
  Memory expected;
};

class CpuKernel : public ::testing::TestWithParam<Case> {};

TEST_P(CpuKernel, AgreesWithItsReferenceTwinOnEveryRoute) {
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    const Example example = GetParam().make(dtype);
    const bool bf16 = dtype == DType::bf16;
    for (const Trial::Layout layout : {Trial::Layout::dense, Trial::Layout::awkward}) {
      SCOPED_TRACE(fmt::format("{}, {}", name_of(dtype), name_of(layout)));
      const Comparison comparison(example, layout);
      EXPECT_EQ(comparison.differences_on(*open_device(1), bf16 && has_bf16_instructions()), "");
      if (layout == Trial::Layout::awkward) {
        for_each_target(
            [&] { EXPECT_EQ(comparison.differences_on(*open_device(1, {})), "") << vector::target_name(); });
      }
      const double flops = comparison.trial.signature().cost().flops;
      if (flops == 0) continue;
      EXPECT_EQ(comparison.differences_on(*open_device(1, unpacking_multipliers()), bf16), "")
          << "in oneDNN's formats";
      // Without AVX-512 this reaches oneDNN's slowest implementation.
      if (flops < 2e5) {
        EXPECT_EQ(comparison.differences_on(*open_device(2, {make_onednn_multiplier(DType::fp32, 2)})), "")
            << "through oneDNN";
      }
    }
  }
}

TEST(CpuAttention, AgreesWithItsReferenceTwinInBothBf16FormatsOnEveryTarget) {
  for (const Case& each : attention_cases()) {
    if (!each.name.starts_with("attention")) continue;
    const Comparison comparison(each.make(DType::bf16), Trial::Layout::awkward);
    for_each_target([&] {
      SCOPED_TRACE(fmt::format("{}, {}", each.name, vector::target_name()));
      EXPECT_EQ(comparison.differences_on(*open_device(1, unpacking_multipliers()), true), "");
      EXPECT_EQ(comparison.differences_on(*open_device(1, {nullptr, std::make_unique<PlainPairMultiplier>()}),
                                          true),
                "");
    });
  }
}

TEST_P(CpuKernel, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    const Trial trial(GetParam().make(dtype), Trial::Layout::awkward);
    const Memory alone = trial.run(*open_device(1), workspace_bytes);
    // It takes many threads for a product to be packed once for all of them.
    for (const int threads : {2, 3, 8}) {
      if (threads > 3 && trial.signature().cost().flops == 0) continue;
      const Memory shared = trial.run(*open_device(threads), workspace_bytes);
      EXPECT_EQ(std::memcmp(shared.data(), alone.data(), alone.size()), 0)
          << name_of(dtype) << " on " << threads << " threads";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, CpuKernel, ::testing::ValuesIn(dense_cases()),
                         [](const auto& each) { return each.param.name; });

TEST(CpuBackEnd, HasACaseForEveryKernel) {
  std::set<std::string_view> missing = []<class... Kinds>(std::type_identity<std::variant<Kinds...>>) {
    return std::set<std::string_view>{(Kinds::runner == Runner::kernel ? Kinds::name : ops::Add::name)...};
  }(std::type_identity<Op::Variant>());
  for (const Case& each : all_cases()) missing.erase(each.make(DType::fp32).op.name());
  EXPECT_THAT(missing, ::testing::IsEmpty());
}

TEST(CpuBackEnd, RoundsToBf16ExactlyAsTheScalarTypeDoes) {
  // Ties to even and to odd, overflow, infinity, and NaNs that a carry or a truncation would lose.
  std::array<uint32_t, 9> words{0x3f808000, 0x3f818000, 0x3f808001, 0x7f7fffff, 0xff800000,
                                0x7f800001, 0x7fffffff, 0xffffffff, 0x00008001};
  for_each_target([&] {
    std::array<BFloat16, words.size()> rounded{};
    vector::copy(Matrix::dense(reinterpret_cast<std::byte*>(words.data()), DType::fp32, 1, words.size()),
                 Matrix::dense(reinterpret_cast<std::byte*>(rounded.data()), DType::bf16, 1, words.size()));
    for (size_t i = 0; i < words.size(); ++i) {
      EXPECT_EQ(rounded[i].bits, BFloat16(std::bit_cast<float>(words[i])).bits) << i;
    }
  });
}

TEST(CpuBackEnd, ReachesTheFastImplementationOfOneDnn) {
  if (!onednn_is_native(DType::fp32)) GTEST_SKIP() << "oneDNN is not used without AVX-512";
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    if (!onednn_is_native(dtype)) continue;
    for (const ProductShape& shape : {onednn_format(dtype).cell, ProductShape{64, 32, 64}}) {
      EXPECT_THAT(plan_tile(engine, dtype, shape).impl_info_str(), ::testing::HasSubstr("brg"));
    }
  }
}

TEST(CpuBackEnd, KeepsTheLogitsOfALargeModelToAChunk) {
  const Shape tokens{{Dim::batch, 1}, {Dim::seq, 131072}};
  const Types types{{{DType::bf16, tokens.followed_by({{Dim::hidden, 16384}})},
                     {DType::bf16, {{Dim::vocab, 152064}, {Dim::hidden, 16384}}},
                     {DType::int32, tokens}}};
  EXPECT_LT(workspace_bytes({ops::HeadLoss{}, types.map(TensorLayout::dense)}), 200 << 20);
}

TEST(CpuBackEnd, MeasuresFiniteRates) {
  const std::array products{Product{5, 9, 7, 2}};
  for (const double rate : {peak_flops(DType::bf16, 2), product_rate(products, DType::bf16, 1)}) {
    EXPECT_TRUE(std::isfinite(rate) && rate > 0) << rate;
  }
}

}  // namespace
}  // namespace lockstep::cpu::testing
