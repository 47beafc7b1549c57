#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <vector>

#include "base/dtype.hpp"
#include "base/hash.hpp"
#include "base/random.hpp"
#include "base/range.hpp"

namespace lockstep {
namespace {

float half_value(uint16_t bits) {
  float value = 0;
  widen(DType::fp16, reinterpret_cast<const std::byte*>(&bits), std::span(&value, 1));
  return value;
}

uint16_t bf16_bits(uint32_t float_bits) { return BFloat16(std::bit_cast<float>(float_bits)).bits; }

TEST(Philox, MatchesRandom123sPublishedVectors) {
  EXPECT_EQ(philox({0, 0, 0, 0}, {0, 0}), (PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
            (PhiloxBlock{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (PhiloxBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(RandomStream, DependsOnSeedPurposeRoundAndAllOfTheIndex) {
  const uint64_t bits = RandomStream(1, "a", 2).bits(3);
  EXPECT_EQ(bits, RandomStream(1, "a", 2).bits(3));
  EXPECT_NE(bits, RandomStream(2, "a", 2).bits(3));
  EXPECT_NE(bits, RandomStream(1, "b", 2).bits(3));
  EXPECT_NE(bits, RandomStream(1, "a", 3).bits(3));
  EXPECT_NE(bits, RandomStream(1, "a", 2).bits(3 + (uint64_t{1} << 32)));
}

TEST(RandomStream, AnyPartOfANormalSequenceEqualsThatPartOfTheWhole) {
  const RandomStream stream(0, "weight");
  std::vector<float> whole(30);
  std::vector<float> part(13);
  stream.fill_normal(0, 1, whole);
  stream.fill_normal(7, 1, part);
  EXPECT_THAT(part, ::testing::ElementsAreArray(whole.data() + 7, part.size()));
}

TEST(RandomStream, HasTheMomentsOfItsDistributions) {
  const RandomStream stream(0, "moments");
  constexpr int count = 40000;
  std::vector<float> normals(count);
  stream.fill_normal(0, 2, normals);
  double mean = 0;
  double variance = 0;
  double uniform_mean = 0;
  for (int i = 0; i < count; ++i) {
    mean += normals[i] / count;
    variance += normals[i] * normals[i] / count;
    uniform_mean += stream.uniform(i) / count;
  }
  EXPECT_NEAR(mean, 0, 0.04);  // Four standard errors each.
  EXPECT_NEAR(variance, 4, 0.12);
  EXPECT_NEAR(uniform_mean, 0.5, 0.006);
}

TEST(Half, EveryFiniteValueWidensExactly) {
  for (uint16_t bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = bits >> 10;
    const int fraction = bits & 0x3ff;
    const double value =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(half_value(bits), value) << bits;
    ASSERT_EQ(half_value(bits | 0x8000), -value) << bits;
  }
}

TEST(Half, KeepsInfinityNanAndTheSignOfZero) {
  EXPECT_EQ(half_value(0xfc00), -std::numeric_limits<float>::infinity());
  EXPECT_TRUE(std::isnan(half_value(0x7c01)));
  EXPECT_TRUE(std::signbit(half_value(0x8000)));
}

TEST(BFloat16, RoundsToNearestWithTiesToEven) {
  EXPECT_EQ(bf16_bits(0x3f807fff), 0x3f80);
  EXPECT_EQ(bf16_bits(0x3f808000), 0x3f80);
  EXPECT_EQ(bf16_bits(0x3f808001), 0x3f81);
  EXPECT_EQ(bf16_bits(0x3f818000), 0x3f82);
  EXPECT_EQ(bf16_bits(0x7f7fffff), 0x7f80);
}

TEST(BFloat16, ANanStaysOne) {
  for (const uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(std::bit_cast<float>(nan)))));
  }
}

TEST(DType, NarrowAndWidenWorkAtOddAddresses) {
  const std::vector<float> values = {1.5F, -0.25F, 256};
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    std::vector<std::byte> bytes(1 + values.size() * size_of(dtype));
    std::vector<float> back(values.size());
    narrow(values, dtype, bytes.data() + 1);
    widen(dtype, bytes.data() + 1, back);
    EXPECT_EQ(back, values);
  }
}

TEST(Hash, IsXxh3WholeOrInPieces) {
  EXPECT_EQ(to_hex(hash_bytes({})), "2d06800538d394c2");
  const std::vector<std::byte> bytes(1000, std::byte{7});
  Hasher hasher;
  hasher.add(std::span(bytes).first(333));
  hasher.add(std::span(bytes).subspan(333));
  EXPECT_EQ(hasher.digest(), hash_bytes(bytes));
}

TEST(Range, PartsTileTheWholeWithTheLargerOnesFirst) {
  EXPECT_EQ(part_of({10, 17}, 3, 0), (Range{10, 13}));
  EXPECT_EQ(part_of({10, 17}, 3, 1), (Range{13, 15}));
  EXPECT_EQ(part_of({10, 17}, 3, 2), (Range{15, 17}));
  EXPECT_TRUE(part_of({0, 2}, 3, 2).empty());
}

TEST(Range, DisjointRangesShareNothing) {
  EXPECT_EQ(intersect({0, 5}, {3, 9}), (Range{3, 5}));
  EXPECT_EQ(intersect({0, 2}, {5, 9}).size(), 0);
}

}  // namespace
}  // namespace lockstep
