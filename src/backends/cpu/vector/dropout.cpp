#include "backends/cpu/vector/dropout.hpp"

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/dropout.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;
using Blocks = std::array<Words, 4>;  ///< A PhiloxBlock in each lane.
constexpr WordTag words;
constexpr int64_t block_draws = 8;

/// philox() with the key of a dropout site.
HWY_INLINE Blocks philox_lanes(const Blocks& counter, uint32_t site) {
#if HWY_TARGET == HWY_SCALAR
  const PhiloxBlock block =
      philox({counter[0].raw, counter[1].raw, counter[2].raw, counter[3].raw}, {site, 0});
  return {hn::Set(words, block[0]), hn::Set(words, block[1]), hn::Set(words, block[2]),
          hn::Set(words, block[3])};
#else
  // Only even lanes can be multiplied to 64 bits. So the counters of the odd lanes move to the even lanes of
  // a second state, and the odd lanes of both hold garbage until the end.
  const hn::Repartition<uint64_t, WordTag> wide;
  const auto down = [=](auto pairs)
                        HWY_ATTR { return hn::BitCast(words, hn::ShiftRight<32>(hn::BitCast(wide, pairs))); };
  Blocks even = counter;
  Blocks odd{down(counter[0]), down(counter[1]), down(counter[2]), down(counter[3])};
  const auto advance = [=](const Blocks& state, uint32_t round) HWY_ATTR {
    const auto left = hn::MulEven(state[0], hn::Set(words, 0xd2511f53));
    const auto right = hn::MulEven(state[2], hn::Set(words, 0xcd9e8d57));
    return Blocks{
        hn::Xor3(down(right), state[1], hn::Set(words, site + round * 0x9e3779b9)), hn::BitCast(words, right),
        hn::Xor3(down(left), state[3], hn::Set(words, round * 0xbb67ae85)), hn::BitCast(words, left)};
  };
#pragma GCC unroll 10
  for (uint32_t round = 0; round < 10; ++round) {
    even = advance(even, round);
    odd = advance(odd, round);
  }
  const auto joined = [&](size_t i) HWY_ATTR { return hn::OddEven(hn::DupEven(odd[i]), even[i]); };
  return {joined(0), joined(1), joined(2), joined(3)};
#endif
}

/// Turns 16-bit draws into factors.
struct Chooser {
  HWY_INLINE Floats operator()(Words draws) const {
    const hn::RebindToSigned<FloatTag> integers;
    const auto dropped =
        hn::Lt(hn::BitCast(integers, draws), hn::Set(integers, static_cast<int32_t>(threshold)));
    return hn::IfThenZeroElse(hn::RebindMask(floats, dropped), splat(gain));
  }

  uint32_t threshold;
  float gain;
};

// Each lane draws an octet of its own, and the draws are stored in the order of their indices.
void drop_row(const ops::DropoutRule& rule, int64_t noise, int64_t head, int64_t first_index, const Matrix& x,
              const Matrix& y) {
  const Chooser factors{rule.threshold(), rule.gain()};
  constexpr int64_t piece_draws = 512;
  std::array<uint32_t, (piece_draws + lanes) / 2 + 1> drawn{};  // A row's last vector reads past its draws.
  Blocks counter{hn::Zero(words), hn::Set(words, static_cast<uint32_t>(rule.first_head + head)),
                 hn::Set(words, static_cast<uint32_t>(noise)),
                 hn::Set(words, static_cast<uint32_t>(noise >> 32))};
  for (int64_t column = 0; column < x.columns;) {
    const int64_t index = first_index + column;
    const int64_t skipped = index % block_draws;
    const int64_t count = std::min(piece_draws - skipped, x.columns - column);
    for (int64_t done = 0; done < skipped + count; done += lanes * block_draws) {
      counter[0] = hn::Iota(words, static_cast<uint32_t>((index + done) / block_draws));
      const Blocks block = philox_lanes(counter, rule.site);
      hn::StoreInterleaved4(block[0], block[1], block[2], block[3], words, drawn.data() + done / 2);
    }
    with_element(x.dtype, [&]<class Element>() HWY_ATTR {
      const auto* from = x.at<Element>(0, column);
      auto* to = y.at<Element>(0, column);
      const auto* draws = reinterpret_cast<const uint16_t*>(drawn.data()) + skipped;
      for_each_vector(count, [&](auto at) HWY_ATTR {
        const auto halves = hn::LoadU(hn::Rebind<uint16_t, FloatTag>(), draws + at.offset);
        at.set(to, hn::Mul(at.get(from), factors(hn::PromoteTo(words, halves))));
      });
    });
    column += count;
  }
}

// Each lane draws for a query of its own, and neighbouring keys of one octet share the block.
void dropout_factors(const ops::DropoutRule& rule, const QueryCounters& queries, const int32_t* key_places,
                     const Matrix& factors) {
  const Chooser choose{rule.threshold(), rule.gain()};
  const Matrix tile = factors;
  for (int64_t query = 0; query < tile.columns; query += lanes) {
    Blocks counter{hn::Zero(words), hn::LoadU(words, queries.heads + query),
                   hn::LoadU(words, queries.low_noise + query), hn::LoadU(words, queries.high_noise + query)};
    const auto place = [&](int64_t key) { return static_cast<uint32_t>(key_places[key]); };
    for (int64_t key = 0; key < tile.rows;) {
      const int64_t octet = place(key) / block_draws;
      counter[0] = hn::Set(words, static_cast<uint32_t>(octet));
      const Blocks block = philox_lanes(counter, rule.site);
      for (; key < tile.rows && place(key) / block_draws == octet; ++key) {
        const Words word = block[place(key) % 8 / 2];
        const Words draws =
            place(key) % 2 == 0 ? hn::And(word, hn::Set(words, 0xffff)) : hn::ShiftRight<16>(word);
        store(floats, choose(draws), tile.at<float>(key) + query);
      }
    }
  }
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(drop_row);
HWY_EXPORT(dropout_factors);

void drop_row(const ops::DropoutRule& rule, int64_t noise, int64_t head, int64_t first_index, const Matrix& x,
              const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(drop_row)(rule, noise, head, first_index, x, y);
}
void dropout_factors(const ops::DropoutRule& rule, const QueryCounters& queries, const int32_t* key_places,
                     const Matrix& factors) {
  HWY_DYNAMIC_DISPATCH(dropout_factors)(rule, queries, key_places, factors);
}

}  // namespace lockstep::cpu::vector
#endif
