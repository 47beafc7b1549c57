#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

struct XXH3_state_s;

namespace lockstep {

/// XXH3, 64 bits. Its values are stored in files, so it can never be exchanged for another.
uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

/// The same hash with seed 0, over bytes that arrive in pieces.
class Hasher {
 public:
  Hasher();
  void add(std::span<const std::byte> bytes);
  uint64_t digest() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

/// Sixteen lower-case digits.
std::string to_hex(uint64_t hash);

}  // namespace lockstep
