#include "plan/explorer/toml_text.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "train/settings/keys.hpp"

namespace lockstep::plan::explorer {
namespace {

/// JSON's scalars are TOML's too, except that TOML wants DEL escaped.
std::string toml_scalar(const Json& value) {
  std::string text;
  for (const char letter : json_text(value))
    text += letter == '\x7f' ? std::string("\\u007f") : std::string(1, letter);
  return text;
}

std::string toml_name(const std::string& name) {
  const bool is_bare = !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  });
  return is_bare ? name : toml_scalar(name);
}

/// A key that takes a real number takes a whole one, so 15e12 need not end in ".0".
Json without_point(const Json& value) {
  if (!value.is_number_float()) return value;
  const auto number = value.get<double>();
  return number == std::trunc(number) && std::abs(number) < 0x1p63 ? Json(value.get<int64_t>()) : value;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): a value is at most json_depth_limit deep.
std::string toml_value(const Json& value) {
  if (value.is_primitive()) return toml_scalar(value);
  std::vector<std::string> parts;
  for (const auto& [name, part] : value.items())
    parts.push_back((value.is_object() ? toml_name(name) + " = " : "") + toml_value(part));
  return value.is_object() ? fmt::format("{{{}}}", fmt::join(parts, ", "))
                           : fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string toml_run_file(const run_file::GivenKeys& given) {
  std::string text;
  std::string_view open_table;
  for (const run_file::Key& key : run_file::keys()) {
    const auto found = given.find(key.name);
    if (found == given.end() && key.name != "data.train") continue;
    const std::string_view table = key.name.substr(0, key.name.find('.'));
    if (table != open_table) text += fmt::format("{}[{}]\n", text.empty() ? "" : "\n", open_table = table);
    text += found == given.end() ? "# To train, name the data: train = [\"corpus/*.jsonl\"]\n"
                                 : fmt::format("{} = {}\n", key.name.substr(table.size() + 1),
                                               toml_value(without_point(found->second.value)));
  }
  return text;
}

}  // namespace lockstep::plan::explorer
