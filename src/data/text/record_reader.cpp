#include "data/text/record_reader.hpp"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "data/streams/parquet.hpp"
#include "data/text/encoding.hpp"

namespace lockstep {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr int record_depth_limit = 256;
constexpr std::string_view json_spaces = " \t\r\n";

/// A number may have any size, and may be NaN or Infinity, which Python's json.dumps writes.
bool is_literal_or_number(std::string_view token) {
  if (token == "true" || token == "false" || token == "null") return true;
  double number = 0;
  const char* end = std::to_address(token.end());
  return !token.empty() && std::from_chars(std::to_address(token.begin()), end, number).ptr == end;
}

/// A scalar as it is written, or the opening bracket of anything else.
std::string_view first_token_of(ondemand::value& value) {
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(json_spaces) + 1);
}

std::string shown_element(std::string_view first_token) {
  if (first_token == "[") return "a list";
  if (first_token == "{") return "an object";
  return first_token.starts_with('"') ? "a string" : quote(first_token);
}

/// Other trainers take the loss only where one of these is 1.
constexpr std::array<std::string_view, 3> loss_masks = {"completion_mask", "assistant_masks", "loss_mask"};

struct TextField {
  std::optional<std::string_view> text;
  std::string_view first_token;  ///< Of a value that is no string. Empty if the field is absent.

  bool is_given() const { return text || (!first_token.empty() && first_token != "null"); }
};

struct FieldsFound {
  TextField document;
  bool input_ids = false;
  bool completion = false;
  bool chat = false;
};

}  // namespace

class RecordReader::Parser {
 public:
  Parser(const SourceFile& file, Prefer prefer) : file_(&file), field_(file.source->field), prefer_(prefer) {}

  std::string place() const { return place_in(*file_, number_); }

  Record read(std::string_view line, int64_t number) {
    number_ = number;
    if (line[line.find_first_not_of(json_spaces)] == '[') {
      refuse_line(
          "this is a JSON array, and JSON Lines has one object on each line. Convert an array of records "
          "with jq -c '.[]'");
    }
    padded_.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
    try {
      ondemand::document record = parser_.iterate(padded_.data(), line.size(), padded_.size());
      return document_in(record);
    } catch (const simdjson::simdjson_error& error) {
      if (error.error() == simdjson::UTF8_ERROR) require_utf8(line, *file_, number);
      if (error.error() != simdjson::STRING_ERROR) refuse_malformed(error.what());
      refuse_line(
          R"(a string has an escape that is no character: an unknown one, or half of a surrogate pair, such as )"
          R"(the \ud83d of an emoji that was cut in two. Remove that escape, or the line)");
    }
  }

 private:
  Record document_in(ondemand::document& record) const {
    const FieldsFound found = survey_fields(record);
    if (found.input_ids && (!found.document.text || prefer_ == Prefer::ids)) {
      record.rewind();
      return id_fields_in(record);
    }
    if (found.document.text) return *found.document.text;
    record.rewind();
    if (found.completion && !found.document.is_given()) return prompt_and_completion_in(record);
    if (found.chat) refuse_chat();
    if (!found.document.first_token.empty()) {
      refuse_line(fmt::format("{} is not a string. Correct or remove the line; token ids belong in input_ids",
                              quote(field_)));
    }
    refuse_without_field(record);
  }

  PromptAndCompletion prompt_and_completion_in(ondemand::document& record) const {
    TextField prompt;
    TextField completion;
    for (ondemand::field field : record.get_object()) {
      const std::string_view name = field.unescaped_key();
      if (name == "prompt") take_text(field.value(), prompt);
      if (name == "completion") take_text(field.value(), completion);
    }
    if (prompt.text && completion.text) return {*prompt.text, *completion.text};
    if (prompt.first_token == "[" || completion.first_token == "[") refuse_chat();
    if (!prompt.is_given()) {
      refuse_line(
          R"(the record has a completion and no prompt. Add one, which may be "", or set field = "completion")");
    }
    refuse_line(
        fmt::format("{} is not a string. Correct or remove the line", prompt.text ? "completion" : "prompt"));
  }

  /// Of two fields with one name, the first string counts. Returns whether it consumed the value.
  static bool take_text(ondemand::value& value, TextField& into) {
    if (into.text) return false;
    const std::string_view token = first_token_of(value);
    if (token.starts_with('"')) {
      into.text = value.get_string().value();
    } else {
      into.first_token = token;
    }
    return into.text.has_value();
  }

  [[noreturn]] void refuse_chat() const {
    refuse_line(
        "the record holds a list of messages, and Lockstep applies no chat template. Apply the model's, and "
        "write the result as two strings, prompt and completion, or as input_ids and labels");
  }

  [[noreturn]] void refuse_without_field(ondemand::document& record) const {
    // A row has only the columns that were asked for. This refusal lists them all.
    if (file_->format == FileFormat::parquet)
      open_parquet_as_json_lines(file_->path, {&file_->source->field, 1});
    constexpr size_t most_listed = 30;
    std::vector<std::string> names;
    for (ondemand::field field : record.get_object()) {
      names.push_back(names.size() < most_listed ? quote(field.unescaped_key().value()) : "...");
      if (names.size() > most_listed) break;
    }
    refuse_line(fmt::format(
        R"(the record has no field {}; it has {}. Name the right one with {{path = "...", field = "..."}}, or --field)",
        quote(field_), names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
  }

  /// Checks the structure of the whole record on the way.
  FieldsFound survey_fields(ondemand::document& record) const {
    ondemand::object fields;
    if (const auto error = record.get_object().get(fields); error == simdjson::INCORRECT_TYPE) {
      refuse_line(R"(the line is not a JSON object. Write each as {"text": "..."})");
    } else if (error != simdjson::SUCCESS) {
      refuse_malformed("the line does not end with }");
    }
    FieldsFound found;
    for (ondemand::field field : fields) {
      const std::string_view name = field.unescaped_key();
      const std::string_view token = first_token_of(field.value());
      if (name == field_ && take_text(field.value(), found.document)) continue;
      if (name == "input_ids" && token != "null") found.input_ids = true;
      if (name == "completion" && token != "null") found.completion = true;
      if ((name == "messages" || name == "conversations") && token == "[") found.chat = true;
      pass_over(field.value(), 1);
    }
    if (record.current_location().error() == simdjson::SUCCESS) {
      refuse_malformed(padded_.find("}\r{") == std::string::npos
                           ? "more follows the object"
                           : "its lines end with CR alone, not with LF or CRLF");
    }
    return found;
  }

  IdFields id_fields_in(ondemand::document& record) const {
    IdFields lists;
    std::string_view loss_mask;
    for (ondemand::field field : record.get_object()) {
      const std::string_view name = field.unescaped_key();
      // A table that is saved as JSON Lines has null wherever a row lacks a column.
      if (first_token_of(field.value()) == "null") continue;
      if (name == "input_ids") {
        lists.input_ids = integers_in(field.value(), name);
      } else if (name == "labels") {
        lists.labels = integers_in(field.value(), name);
      } else if (name == "attention_mask") {
        lists.attention_mask = integers_in(field.value(), name);
      } else if (std::ranges::find(loss_masks, name) != loss_masks.end()) {
        loss_mask = name;
      }
    }
    if (!loss_mask.empty() && !lists.labels) {
      refuse_line(fmt::format(
          "{} is not read, so loss would be taken on every token. Add labels, with -100 where it is 0",
          loss_mask));
    }
    return lists;
  }

  std::vector<int64_t> integers_in(ondemand::value list, std::string_view name) const {
    if (const std::string_view token = first_token_of(list); token != "[") {
      refuse_line(
          fmt::format("{} is not a list: it begins with {}. Write one integer for each token, as in "
                      "[1, 2, 3]",
                      name, quote(token)));
    }
    std::vector<int64_t> integers;
    for (ondemand::value element : list.get_array()) {
      const std::string_view token = first_token_of(element);
      const char* end = std::to_address(token.end());
      const auto parsed = std::from_chars(std::to_address(token.begin()), end, integers.emplace_back());
      if (parsed.ec == std::errc() && parsed.ptr == end) continue;
      refuse_line(
          fmt::format("{}[{}] is {}, not a 64-bit integer. Write one flat list of integers, without "
                      "quotes or decimal points",
                      name, integers.size() - 1, shown_element(token)));
    }
    return integers;
  }

  /// Checks a value's structure without converting it. The library's own skipping only counts brackets.
  // NOLINTNEXTLINE(misc-no-recursion): it stops at record_depth_limit.
  void pass_over(ondemand::value value, int depth) const {
    if (depth > record_depth_limit) {
      refuse_line(fmt::format("it is nested more than {} levels deep. Remove the line", record_depth_limit));
    }
    const std::string_view token = first_token_of(value);
    if (token == "{") {
      for (ondemand::field field : value.get_object()) pass_over(field.value(), depth + 1);
    } else if (token == "[") {
      for (auto element : value.get_array()) pass_over(element.value(), depth + 1);
    } else if (token.starts_with('"')) {
      value.get_raw_json_string().value();
    } else if (!is_literal_or_number(token)) {
      refuse_malformed(fmt::format("{} is no value", quote(token)));
    }
  }

  [[noreturn]] void refuse_line(std::string_view cause_and_remedy) const {
    refuse("{}: {}.", place(), cause_and_remedy);
  }

  [[noreturn]] void refuse_malformed(std::string_view cause) const {
    refuse_line(fmt::format("not valid JSON ({}). Each line must hold one whole object; correct or remove it",
                            cause));
  }

  const SourceFile* file_;
  std::string_view field_;
  Prefer prefer_;
  ondemand::parser parser_;
  std::string padded_;
  int64_t number_ = 0;
};

RecordReader::RecordReader(const SourceFile& file, Prefer prefer)
    : parser_(std::make_unique<Parser>(file, prefer)) {}

RecordReader::~RecordReader() = default;

std::vector<std::string> RecordReader::fields_read(const DataSource& source) {
  std::vector<std::string> names = {"input_ids", "labels", "attention_mask", "prompt", "completion"};
  names.insert(names.end(), loss_masks.begin(), loss_masks.end());
  std::erase(names, source.field);
  names.insert(names.begin(), source.field);
  return names;
}

Record RecordReader::read(std::string_view line, int64_t number) { return parser_->read(line, number); }

std::string RecordReader::place() const { return parser_->place(); }

}  // namespace lockstep
