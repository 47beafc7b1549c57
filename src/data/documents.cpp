#include "data/documents.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/record_reader.hpp"

namespace lockstep {
namespace {

/// Room for a token a byte. Pages that stay unused cost no memory.
std::vector<uint16_t> room_for_tokens(std::string_view contents, const Tokenizer& tokenizer) {
  LOCKSTEP_CHECK(tokenizer.vocab_size() <= 65536, "text is held as 16-bit ids");
  std::vector<uint16_t> tokens;
  tokens.reserve(contents.size() + 1);
  return tokens;
}

void append_tokens(std::vector<uint16_t>& tokens, std::string_view text, const Tokenizer& tokenizer) {
  const std::vector<int32_t> ids = tokenizer.encode(text);
  tokens.insert(tokens.end(), ids.begin(), ids.end());
}

/// Removes the first line from `text` and returns it, with its newline if it has one.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

}  // namespace

std::vector<uint16_t> tokenize_text(std::string_view contents, const Tokenizer& tokenizer) {
  std::vector<uint16_t> tokens = room_for_tokens(contents, tokenizer);
  for (contents = without_byte_order_mark(contents); !contents.empty();) {
    std::string_view line = take_line(contents);
    if (line.ends_with("\r\n")) {
      append_tokens(tokens, line.substr(0, line.size() - 2), tokenizer);
      line = "\n";
    }
    append_tokens(tokens, line, tokenizer);
  }
  tokens.push_back(static_cast<uint16_t>(tokenizer.end_of_document()));
  return tokens;
}

std::vector<uint16_t> tokenize_json_lines(std::string_view contents, const DataSource& source,
                                          const Tokenizer& tokenizer) {
  std::vector<uint16_t> tokens = room_for_tokens(contents, tokenizer);
  RecordReader reader(source);
  for (int64_t number = 1; !contents.empty(); ++number) {
    // Files that were joined with cat have a byte order mark wherever one of them began.
    const std::string_view line = without_byte_order_mark(take_line(contents));
    if (line.find_first_not_of(" \t\r\n") == std::string_view::npos) continue;
    append_tokens(tokens, reader.document_of(line, number), tokenizer);
    tokens.push_back(static_cast<uint16_t>(tokenizer.end_of_document()));
  }
  if (tokens.empty())
    refuse("{}: the file is empty but for blank lines. Leave it out.", source.path.string());
  return tokens;
}

}  // namespace lockstep
