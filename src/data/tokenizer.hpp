#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// One more than the largest id.
  virtual int64_t vocab_size() const = 0;
  virtual int32_t end_of_document() const = 0;
  /// Appends no end-of-document token.
  virtual std::vector<int32_t> encode(std::string_view text) const = 0;
  /// Ids that stand for no text, the end of a document among them, are left out.
  virtual std::string decode(std::span<const int32_t> tokens) const = 0;
};

/// Ids 0-255 are bytes, and 256 ends a document.
class ByteTokenizer final : public Tokenizer {
 public:
  int64_t vocab_size() const override { return 257; }
  int32_t end_of_document() const override { return 256; }
  std::vector<int32_t> encode(std::string_view text) const override;
  std::string decode(std::span<const int32_t> tokens) const override;
};

}  // namespace lockstep
