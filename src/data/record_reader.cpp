#include "data/record_reader.hpp"

#include <simdjson.h>

#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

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

}  // namespace

class RecordReader::Parser {
 public:
  explicit Parser(DataSource source) : source_(std::move(source)) {}

  std::string_view document_of(std::string_view line, int64_t number) {
    number_ = number;
    if (line[line.find_first_not_of(json_spaces)] == '[') {
      refuse_line(
          "this is a JSON array, and JSON Lines has one object on each line. Convert an array of records "
          "with "
          "jq -c '.[]'");
    }
    padded_.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
    try {
      ondemand::document record = parser_.iterate(padded_.data(), line.size(), padded_.size());
      return document_in(record);
    } catch (const simdjson::simdjson_error& error) {
      if (error.error() == simdjson::UTF8_ERROR) refuse_line("it is not UTF-8. Save the file as UTF-8");
      if (error.error() != simdjson::STRING_ERROR) refuse_malformed(error.what());
      refuse_line(
          R"(a string has an escape that is no character: an unknown one, or half of a surrogate pair, such as )"
          R"(the \ud83d of an emoji that was cut in two. Remove that escape, or the line)");
    }
  }

 private:
  std::string_view document_in(ondemand::document& record) const {
    ondemand::object fields;
    if (const auto error = record.get_object().get(fields); error == simdjson::INCORRECT_TYPE) {
      refuse_line(R"(the line is not a JSON object. Write each as {"text": "..."})");
    } else if (error != simdjson::SUCCESS) {
      refuse_malformed("the line does not end with }");
    }
    std::optional<std::string_view> document;
    std::string_view unsupported;
    for (ondemand::field field : fields) {
      const std::string_view name = field.unescaped_key();
      if (name == source_.field && !document) {
        if (!field.value().raw_json_token().starts_with('"')) {
          refuse_line(fmt::format("{} is not a string. Correct or remove the line", quote(name)));
        }
        document = field.value().get_string().value();
        continue;
      }
      if (name == "input_ids") {
        unsupported = "records with input_ids are not supported yet. Save the ids as a .npy file";
      } else if (name == "completion") {
        unsupported = R"(records with prompt and completion are not supported yet. Join the two in "text")";
      }
      pass_over(field.value(), 1);
    }
    if (record.current_location().error() == simdjson::SUCCESS) refuse_malformed("more follows the object");
    if (document) return *document;
    if (!unsupported.empty()) refuse_line(unsupported);
    refuse_line(
        fmt::format(R"(the record has no field {}. Name the right one with {{path = "...", field = "..."}})",
                    quote(source_.field)));
  }

  /// Checks a value's structure without converting it. The library's own skipping only counts brackets.
  // NOLINTNEXTLINE(misc-no-recursion): it stops at record_depth_limit.
  void pass_over(ondemand::value value, int depth) const {
    if (depth > record_depth_limit) {
      refuse_line(fmt::format("it is nested more than {} levels deep. Remove the line", record_depth_limit));
    }
    std::string_view token = value.raw_json_token();
    token = token.substr(0, token.find_last_not_of(json_spaces) + 1);
    if (token == "{") {
      for (ondemand::field field : value.get_object()) pass_over(field.value(), depth + 1);
    } else if (token == "[") {
      for (const ondemand::value element : value.get_array()) pass_over(element, depth + 1);
    } else if (token.starts_with('"')) {
      value.get_raw_json_string().value();
    } else if (!is_literal_or_number(token)) {
      refuse_malformed(fmt::format("{} is no value", quote(token)));
    }
  }

  [[noreturn]] void refuse_line(std::string_view cause_and_remedy) const {
    refuse("{}, line {}: {}.", source_.path.string(), number_, cause_and_remedy);
  }

  [[noreturn]] void refuse_malformed(std::string_view cause) const {
    refuse_line(fmt::format("not valid JSON ({}). Each line must hold one whole object; correct or remove it",
                            cause));
  }

  DataSource source_;
  ondemand::parser parser_;
  std::string padded_;
  int64_t number_ = 0;
};

RecordReader::RecordReader(const DataSource& source) : parser_(std::make_unique<Parser>(source)) {}

RecordReader::~RecordReader() = default;

std::string_view RecordReader::document_of(std::string_view line, int64_t number) {
  return parser_->document_of(line, number);
}

}  // namespace lockstep
