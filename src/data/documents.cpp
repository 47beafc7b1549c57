#include "data/documents.hpp"

#include <simdjson.h>

#include <algorithm>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"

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

std::string why_no_document(simdjson::dom::element record, std::string_view field) {
  if (!record.is_object()) return R"(the line is not a JSON object. Write each as {"text": "..."})";
  const auto has = [&](std::string_view name) { return record[name].error() == simdjson::SUCCESS; };
  if (has(field)) return fmt::format("{} is not a string. Correct or remove the line", quote(field));
  if (has("input_ids")) return "records with input_ids are not supported yet. Save the ids as a .npy file";
  if (has("prompt") && has("completion")) {
    return R"(records with prompt and completion are not supported yet. Join the two in "text")";
  }
  return fmt::format(R"(the record has no field {}. Name the right one with {{path = "...", field = "..."}})",
                     quote(field));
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
  simdjson::dom::parser parser;
  for (int64_t number = 1; !contents.empty(); ++number) {
    // Files that were joined with cat have a byte order mark wherever one of them began.
    const std::string_view line = without_byte_order_mark(take_line(contents));
    if (line.find_first_not_of(" \t\r\n") == std::string_view::npos) continue;
    simdjson::dom::element record;
    const simdjson::error_code error = parser.parse(line.data(), line.size()).get(record);
    if (error != simdjson::SUCCESS) {
      refuse("{}, line {}: not valid JSON ({}). Each line must hold one whole object; correct or remove it.",
             source.path.string(), number, simdjson::error_message(error));
    }
    std::string_view document;
    if (record[source.field].get(document) != simdjson::SUCCESS) {
      refuse("{}, line {}: {}.", source.path.string(), number, why_no_document(record, source.field));
    }
    append_tokens(tokens, document, tokenizer);
    tokens.push_back(static_cast<uint16_t>(tokenizer.end_of_document()));
  }
  if (tokens.empty())
    refuse("{}: the file is empty but for blank lines. Leave it out.", source.path.string());
  return tokens;
}

}  // namespace lockstep
