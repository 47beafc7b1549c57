#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/file.hpp"
#include "data/documents.hpp"

namespace lockstep {

struct IntegerType {
  int bytes = 2;  ///< 1, 2, 4 or 8.
  bool is_signed = false;
};

/// The tokens of one file: little-endian integers that lie in a mapping of it, or were made from its
/// documents.
class TokenArray {
 public:
  TokenArray(Path path, Documents documents);
  /// `data` is a part of `file`, and need not be aligned.
  TokenArray(Path path, MappedFile file, std::span<const std::byte> data, IntegerType type);

  int64_t size() const { return std::ssize(data()) / type_.bytes; }
  int64_t mapped_bytes() const { return std::ssize(mapped_); }
  bool is_token_file() const { return file_.has_value(); }
  bool has_id_records() const { return held_.has_id_records; }
  /// The first position from `first` on whose label is not masked, or else `size()`.
  int64_t next_target(int64_t first) const;

  /// Refuses a token outside the vocabulary, naming the file and the position.
  void read(int64_t first, std::span<int32_t> out, int64_t vocab_size) const;
  /// As `Corpus` has them, with positions that count from the file's start.
  void apply_labels(int64_t first, std::span<int32_t> tokens) const;
  void mark_document_ends(int64_t first, std::span<const int32_t> tokens, std::span<const int64_t> end_tokens,
                          std::span<int32_t> marks) const;
  /// Reads every token, for the sake of the refusal in `read`.
  void check(int64_t vocab_size) const;
  /// The same for a few short stretches, the first and the last tokens among them.
  void spot_check(int64_t vocab_size) const;
  /// Takes what a read of these tokens brought in out of the process's resident memory.
  void release(int64_t first, int64_t count) const;

 private:
  std::span<const std::byte> data() const;

  Path path_;
  IntegerType type_;
  Documents held_;
  std::optional<MappedFile> file_;
  std::span<const std::byte> mapped_;
};

}  // namespace lockstep
