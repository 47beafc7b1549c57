#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "data/data_source.hpp"
#include "data/tokenizer.hpp"

namespace lockstep {

// The tokens of a file's documents, each followed by the end-of-document token. `contents` is the whole file.

/// One document, without a byte order mark and with CRLF read as LF.
std::vector<uint16_t> tokenize_text(std::string_view contents, const Tokenizer& tokenizer);
/// One document for each line that is not blank.
std::vector<uint16_t> tokenize_json_lines(std::string_view contents, const DataSource& source,
                                          const Tokenizer& tokenizer);

}  // namespace lockstep
