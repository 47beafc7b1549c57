#include "base/random.hpp"

#include <cmath>
#include <numbers>

#include "base/hash.hpp"

namespace lockstep {
namespace {

/// Box-Muller, twice.
std::array<float, 4> four_normals(const PhiloxBlock& block) {
  std::array<float, 4> normals{};
  for (size_t i = 0; i < 4; i += 2) {
    const float above_zero = static_cast<float>((block[i] >> 8) + 1) * 0x1p-24F;
    const float radius = std::sqrt(-2 * std::log(above_zero));
    const float angle = static_cast<float>(block[i + 1] >> 8) * 0x1p-23F * std::numbers::pi_v<float>;
    normals[i] = radius * std::cos(angle);
    normals[i + 1] = radius * std::sin(angle);
  }
  return normals;
}

}  // namespace

RandomStream::RandomStream(uint64_t seed, std::string_view purpose, uint64_t round) : round_(round) {
  const uint64_t key = hash_bytes(std::as_bytes(std::span(purpose)), seed);
  key_ = {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)};
}

uint64_t RandomStream::bits(uint64_t index) const {
  const PhiloxBlock words = block(index);
  return uint64_t{words[1]} << 32 | words[0];
}

double RandomStream::uniform(uint64_t index) const {
  return static_cast<double>(bits(index) >> 11) * 0x1p-53;
}

void RandomStream::fill_normal(int64_t first, float deviation, std::span<float> out) const {
  std::array<float, 4> normals{};
  for (size_t i = 0; i < out.size(); ++i) {
    const uint64_t index = static_cast<uint64_t>(first) + i;
    if (i == 0 || index % 4 == 0) normals = four_normals(block(index / 4));
    out[i] = deviation * normals[index % 4];
  }
}

}  // namespace lockstep
