#include "plan/tools/flags.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

namespace lockstep::plan {
namespace {

constexpr size_t flags_line_width = 100;

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_.,:+").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

}  // namespace

void ToolFlags::add_list(std::string_view name, const std::vector<std::string>& values) {
  std::string& flag = flags.emplace_back(name);
  for (const std::string& value : values) flag += " " + shell_word(value);
}

std::string ToolFlags::one_line() const { return fmt::to_string(fmt::join(flags, " ")); }

std::string ToolFlags::wrapped() const {
  std::vector<std::string> lines;
  for (const std::string& flag : flags) {
    if (lines.empty() || lines.back().size() + flag.size() >= flags_line_width) lines.emplace_back(" ");
    lines.back() += " " + flag;
  }
  return fmt::format("{}\n", fmt::join(lines, " \\\n"));
}

}  // namespace lockstep::plan
