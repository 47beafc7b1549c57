#include "train/settings/given.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"

namespace lockstep::run_file {
namespace {

constexpr int64_t run_file_limit_bytes = int64_t{16} << 20;
constexpr int key_part_limit = 1000;
constexpr std::array<std::string_view, 3> length_keys{"train.steps", "train.tokens", "train.epochs"};

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return std::string(text.substr(0, text.find_last_not_of(" \t") + 1));
}

std::string_view line_of(std::string_view text, size_t number) {
  for (size_t line = 1; line < number; ++line) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find('\n'));
}

/// A sentence to end a message with, if `text` has a number such as .001, which Python reads and TOML does
/// not.
std::string_view bare_point_hint(std::string_view text) {
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    const bool starts_value = i == 0 || std::string_view(" =[,-").find(text[i - 1]) != std::string_view::npos;
    if (starts_value && text[i] == '.' && text[i + 1] >= '0' && text[i + 1] <= '9') {
      return " A number needs a digit before its point: write 0.5, not .5.";
    }
  }
  return "";
}

/// toml++ limits the nesting of brackets, but follows a key of any number of parts until the stack ends.
void refuse_endless_keys(std::string_view text, std::string_view origin) {
  int parts = 1;
  for (const char letter : text) {
    if (letter == '\n' || letter == ',') parts = 1;
    if (letter == '.' && ++parts > key_part_limit) {
      refuse("{}: a key has more than {} parts. Check that it is the right file.", origin, key_part_limit);
    }
  }
}

// NOLINTNEXTLINE(misc-no-recursion): it stops at json_depth_limit.
Json json_of(const toml::node& node, const Given& owner, int depth = 0) {
  if (depth > json_depth_limit) {
    refuse("{}: {} is nested more than {} levels deep. Flatten it.", owner.place, quote(owner.key),
           json_depth_limit);
  }
  if (const auto* table = node.as_table()) {
    Json object = Json::object();
    for (const auto& [name, child] : *table) object[std::string(name)] = json_of(child, owner, depth + 1);
    return object;
  }
  if (const auto* array = node.as_array()) {
    Json list = Json::array();
    for (const toml::node& child : *array) list.push_back(json_of(child, owner, depth + 1));
    return list;
  }
  if (const auto* number = node.as_floating_point()) {
    if (std::isfinite(number->get())) return number->get();
    refuse("{}: {} holds {}. Give a finite number.", owner.place, quote(owner.key), number->get());
  }
  if (const auto* number = node.as_integer()) return number->get();
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* text = node.as_string()) return text->get();
  std::ostringstream date;
  date << toml::node_view(node);
  return date.str();
}

void add_given(GivenKeys& all, Given given) {
  // The parts of a key after its second, as in model.config.rope_theta, name places inside the value.
  for (size_t dot = given.key.rfind('.'); dot != given.key.find('.'); dot = given.key.rfind('.')) {
    given.value = Json::object({{given.key.substr(dot + 1), std::move(given.value)}});
    given.key.resize(dot);
  }
  const auto earlier = all.find(given.key);
  if (earlier != all.end() && earlier->second.value.is_object() && given.value.is_object()) {
    earlier->second.value.update(given.value, /*merge_objects=*/true);
  } else {
    all.insert_or_assign(std::string(given.key), std::move(given));
  }
}

void add_toml(GivenKeys& all, std::string_view text, const Path& path) {
  refuse_wide_characters(text, path.string());
  refuse_endless_keys(text, path.string());
  const auto place = [&](const toml::source_region& region) {
    return fmt::format("{}, line {}", path.string(), region.begin.line);
  };
  toml::table root;
  try {
    root = toml::parse(text);
  } catch (const toml::parse_error& error) {
    if (error.description().find("utf-8") != std::string_view::npos)
      refuse("{}: the text there or just after is not UTF-8. Save the file as UTF-8.", place(error.source()));
    refuse("{}: not valid TOML: {}. Correct that line.{}", place(error.source()), error.description(),
           bare_point_hint(line_of(text, error.source().begin.line)));
  }
  const auto add = [&](std::string key, const toml::node& node) {
    Given given{std::move(key), {}, place(node.source()), path.parent_path(), std::nullopt};
    given.value = json_of(node, given);
    add_given(all, std::move(given));
  };
  for (const auto& [table_name, node] : root) {
    if (const auto* table = node.as_table()) {
      for (const auto& [name, child] : *table) add(fmt::format("{}.{}", table_name.str(), name.str()), child);
    } else {
      add(std::string(table_name), node);
    }
  }
}

Json toml_or_bare_string(const std::string& text, const Given& owner) {
  try {
    const toml::table parsed = toml::parse("value = " + text);
    return parsed.size() == 1 ? json_of(*parsed.get("value"), owner) : Json(text);
  } catch (const toml::parse_error&) {
    return text;
  }
}

void add_set(GivenKeys& all, const std::string& set) {
  const size_t equals = set.find('=');
  if (equals == std::string::npos) {
    refuse("--set {}: there is no value. Write key=value, as in --set train.steps=100.", quote(set));
  }
  refuse_endless_keys(set, "--set");
  std::string key = trimmed(set.substr(0, equals));
  std::erase(key, ' ');
  Given given{std::move(key), {}, "--set", {}, trimmed(set.substr(equals + 1))};
  given.value = toml_or_bare_string(*given.text, given);
  if (std::ranges::count(length_keys, given.key) > 0) {
    std::erase_if(all, [](const auto& entry) {
      return !entry.second.text && std::ranges::count(length_keys, entry.first) > 0;
    });
  }
  add_given(all, std::move(given));
}

void refuse_two_lengths(const GivenKeys& all) {
  std::vector<std::string> lengths;
  for (const std::string_view name : length_keys) {
    const auto found = all.find(name);
    if (found != all.end()) lengths.push_back(fmt::format("{} ({})", name, found->second.place));
  }
  if (lengths.size() > 1) refuse("{} each give the run's length. Keep one.", fmt::join(lengths, " and "));
}

}  // namespace

void Given::must_be(std::string_view wanted) const {
  refuse("{}: {} has {}; it must be {}.{}", place, key, shown(value), wanted,
         bare_point_hint(text.value_or("")));
}

GivenKeys read_toml(std::string_view text, const Path& origin) {
  GivenKeys all;
  add_toml(all, text, origin);
  return all;
}

GivenKeys read_toml_file(const Path& path) { return read_toml(read_file(path, run_file_limit_bytes), path); }

GivenKeys read_given(const std::optional<Path>& file, std::span<const std::string> sets) {
  GivenKeys all = file ? read_toml_file(*file) : GivenKeys();
  refuse_two_lengths(all);
  for (const std::string& set : sets) add_set(all, set);
  refuse_two_lengths(all);
  return all;
}

}  // namespace lockstep::run_file
