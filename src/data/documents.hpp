#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "data/data_source.hpp"
#include "data/tokenizer.hpp"

namespace lockstep {

/// The documents of one text or JSON Lines file, end to end. Those that were text include their
/// end-of-document token.
struct Documents {
  /// Sixteen bits each, unless an id needs more.
  std::variant<std::vector<uint16_t>, std::vector<int32_t>> tokens{};
  /// What to predict in each token's place, or `no_target`. Empty if that is always the token itself.
  std::vector<int32_t> labels{};
  std::vector<int64_t> ends{};  ///< One past each document's last token.
  bool has_id_records = false;
};

// `contents` is the whole file.

/// One document, without a byte order mark and with CRLF read as LF.
Documents read_text(std::string_view contents, const Tokenizer& tokenizer);
/// One document for each line that is not blank. Only records of text need a `tokenizer`.
Documents read_json_lines(std::string_view contents, const DataSource& source, const Tokenizer* tokenizer,
                          int64_t vocab_size);

/// `place` is a file, or a line of one.
[[noreturn]] void refuse_untokenized(std::string_view place);

}  // namespace lockstep
