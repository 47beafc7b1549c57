#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/file.hpp"

namespace lockstep {

struct IntegerType {
  int bytes = 2;  ///< 1, 2, 4 or 8.
  bool is_signed = false;
};

/// The tokens of one file: little-endian integers that lie in a mapping of it, or were made from its text.
class TokenArray {
 public:
  TokenArray(Path path, std::vector<uint16_t> tokens);
  /// `data` is a part of `file`, and need not be aligned.
  TokenArray(Path path, MappedFile file, std::span<const std::byte> data, IntegerType type);

  int64_t size() const { return std::ssize(data()) / type_.bytes; }
  int64_t mapped_bytes() const { return std::ssize(mapped_); }
  /// Refuses a token outside the vocabulary, naming the file and the position.
  void read(int64_t first, std::span<int32_t> out, int64_t vocab_size) const;
  /// Reads every token, for the sake of that refusal.
  void check(int64_t vocab_size) const;
  /// The same for a few short stretches, the first and the last tokens among them.
  void spot_check(int64_t vocab_size) const;
  /// Takes what a read of these tokens brought in out of the process's resident memory.
  void release(int64_t first, int64_t count) const;

 private:
  std::span<const std::byte> data() const { return file_ ? mapped_ : std::as_bytes(std::span(held_)); }

  Path path_;
  IntegerType type_;
  std::vector<uint16_t> held_;
  std::optional<MappedFile> file_;
  std::span<const std::byte> mapped_;
};

}  // namespace lockstep
