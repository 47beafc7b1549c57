#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace lockstep {
namespace {

constexpr size_t longest_quoted_bytes = 80;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

std::string three_digits(double value) {
  if (value < 9.995) return fmt::format("{:.2f}", value);
  return fmt::format("{:.{}f}", value, value < 99.95 ? 1 : 0);
}

std::string scaled(double value, double step, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; value >= step - 0.5 && unit + 1 < units.size(); ++unit) value /= step;
  return fmt::format("{}{}", unit == 0 ? fmt::format("{:.0f}", value) : three_digits(value), units[unit]);
}

}  // namespace

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string lower = to_lower(word.substr(0, longest_quoted_bytes));
  return std::ranges::min(
      candidates, {}, [&](std::string_view candidate) { return edit_distance(lower, to_lower(candidate)); });
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

void refuse_wide_characters(std::string_view text, std::string_view origin) {
  // Four bytes reach past a byte order mark. A file of zeros is damaged, which its parser says.
  const auto zeros = std::ranges::count(text.substr(0, 4), '\0');
  if (zeros > 0 && zeros < 4)
    refuse("{}: it is in UTF-16 or UTF-32, or is not text. Save it as UTF-8.", origin);
}

std::string quote(std::string_view text) {
  size_t kept = std::min(text.size(), longest_quoted_bytes);
  const auto inside_character = [&](size_t at) {
    return (static_cast<unsigned char>(text[at]) & 0xc0U) == 0x80;
  };
  while (kept > 0 && kept < text.size() && inside_character(kept)) --kept;
  std::string shown;
  for (const char letter : text.substr(0, kept)) {
    const auto code = static_cast<unsigned char>(letter);
    shown += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return fmt::format("\"{}{}\"", shown, kept < text.size() ? "..." : "");
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(double bytes) {
  return scaled(bytes, 1024, std::array<std::string_view, 6>{" B", " KiB", " MiB", " GiB", " TiB", " PiB"});
}

std::string format_count(double count) {
  return scaled(count, 1000, std::array<std::string_view, 5>{"", "K", "M", "B", "T"});
}

std::string format_duration(double seconds) {
  if (seconds < 0.9995) return three_digits(seconds * 1000) + " ms";
  if (seconds < 59.95) return three_digits(seconds) + " s";
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d {:02}h", whole / 86400, whole / 3600 % 24);
}

}  // namespace lockstep
