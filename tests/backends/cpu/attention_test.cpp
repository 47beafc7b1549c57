#include <gtest/gtest.h>

#include "backends/cpu/cpu.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/vector/multiply.hpp"
#include "backends/trials/attention_examples.hpp"

namespace lockstep::cpu::testing {
namespace {

using namespace trials;

class CountingMultiplier final : public Multiplier {
 public:
  explicit CountingMultiplier(int64_t& count) : Multiplier(VectorMultiplier().format()), count_(&count) {}
  void expect(const ProductShape& /*shape*/) override {}

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch /*scratch*/,
           Lookahead& ahead) const override {
    *count_ += c.rows * c.columns * b.depth;
    vector::multiply(a, b, c, adds, ahead);
  }

  int64_t* count_;
};

/// The pairs of a query and a key that the forward pass, the backward pass and ops::Scores each multiply.
std::array<int64_t, 3> pairs_multiplied(const AttentionSetting& setting) {
  const auto multiply_adds = [](const Maker& make) {
    int64_t count = 0;
    Trial(make(DType::bf16), Trial::Layout::dense)
        .run(*open_device(1, {nullptr, std::make_unique<CountingMultiplier>(count)}), workspace_bytes);
    return count;
  };
  const Maker forward = attention(setting);
  return {multiply_adds(forward) / 2, multiply_adds(gradient_of(forward)) / 5,
          multiply_adds(materialized_cases({"", forward})[0].make)};
}

constexpr int64_t long_seq = 1536;
constexpr AttentionSizes long_head{1, long_seq, long_seq, 1, 1, 1, 1};

TEST(CpuAttention, SpendsOnAQueryLittleMoreThanItsWindowOrItsDocument) {
  constexpr int64_t reach = 50;
  for (const AttentionSetting& setting :
       {AttentionSetting{long_head, {1, reach}},
        AttentionSetting{long_head, {}, {}, {}, [](int64_t t) { return t % reach; }}}) {
    const auto [forward, backward, scores] = pairs_multiplied(setting);
    EXPECT_GE(forward, long_seq * reach / 2);
    EXPECT_LE(forward, long_seq * (reach + 64));
    EXPECT_EQ(backward, forward);
    EXPECT_LE(scores, long_seq * 3 * 128);
  }
}

TEST(CpuAttention, MultipliesOnlyTheVisibleHalfOfAZigzagBlock) {
  constexpr int64_t run = 384;
  constexpr AttentionSizes block{1, 2 * run, 2 * run, 1, 1, 1, 1};
  const Numbering outer = zigzag(run, 0, 3 * run);
  const Numbering inner = zigzag(run, run, 2 * run);
  const std::array half{2 * run * run, 2 * run * run, 2 * run * run};
  EXPECT_EQ(pairs_multiplied({block, {}, outer, inner}), half);
  EXPECT_EQ(pairs_multiplied({block, {}, inner, outer}), half);
}

TEST(CpuAttention, MultipliesNothingWhereAllIsMasked) {
  const AttentionSetting beyond{{1, 200, 300, 1, 1, 1, 1}, {1, 20}, [](int64_t t) { return 400 + t; }};
  EXPECT_EQ(pairs_multiplied(beyond), (std::array<int64_t, 3>{}));
}

}  // namespace
}  // namespace lockstep::cpu::testing
