#include "data/bpe/pattern_syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.hpp"
#include "data/bpe/unicode.hpp"
#include "data/bpe/unicode_tables.hpp"

namespace lockstep::bpe {
namespace {

constexpr size_t pattern_limit_bytes = 16384;
constexpr int group_depth_limit = 16;
constexpr uint32_t repeat_limit = 255;

std::string escaped(char32_t point) { return fmt::format("\\x{{{:x}}}", uint32_t{point}); }

/// The members of a class for a general category, such as "L" or "Lu".
std::string category_members(std::string_view name) {
  std::string members = fmt::format("\\p{{{}}}", name);
  for (const auto& [category, points] : categories_after_unicode_14) {
    if (category.starts_with(name)) members += escaped(points.first) + "-" + escaped(points.last);
  }
  return members;
}

/// What a part of a pattern can do. The default is the part that is not there.
struct Fragment {
  Atoms first{};
  Atoms last{};
  Atoms sufficient{};
  bool may_be_empty = true;
  bool can_always_be_empty = true;
};

class PatternTranslator {
 public:
  explicit PatternTranslator(std::string_view source) : source_(source) {}

  TranslatedPattern translate() {
    if (source_.size() > pattern_limit_bytes) stop(fmt::format("of at most {} bytes", pattern_limit_bytes));
    const Fragment whole = alternatives(0);
    if (at_ < source_.size()) stop("whose brackets pair up");
    if (whole.may_be_empty) stop("that cannot match the empty text");
    result_.sufficient = whole.sufficient;
    return std::move(result_);
  }

 private:
  [[noreturn]] static void stop(std::string_view kind) {
    throw UnsupportedPattern(fmt::format("patterns {}", kind));
  }
  [[noreturn]] void stop_at(size_t begin) const {
    size_t end = std::min(source_.size(), std::max(at_, begin + 1));
    while (end < source_.size() && continues_character(source_[end])) ++end;
    stop(fmt::format("without the {} at byte {}", quote(source_.substr(begin, end - begin)), begin));
  }

  bool sees(std::string_view text) const { return source_.substr(at_).starts_with(text); }
  bool sees_one_of(std::string_view set) const {
    return at_ < source_.size() && set.find(source_[at_]) != std::string_view::npos;
  }
  bool take(std::string_view text) {
    if (!sees(text)) return false;
    at_ += text.size();
    return true;
  }
  char32_t take_character() {
    if (at_ == source_.size()) stop("whose brackets pair up and whose escapes are complete");
    return next_character(source_, at_);
  }
  /// Leaves `value` alone if there are no digits.
  bool take_number(uint32_t& value, int base, size_t most_digits) {
    const std::string_view digits = source_.substr(at_, most_digits);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    at_ += static_cast<size_t>(end - digits.data());
    return error == std::errc();
  }

  void link(const Atoms& from, const Atoms& to) {
    for (size_t atom = 0; atom < result_.followers.size(); ++atom) {
      if (from[atom]) result_.followers[atom] |= to;
    }
  }

  // NOLINTBEGIN(misc-no-recursion): it stops at group_depth_limit.
  Fragment alternatives(int depth) {
    Fragment any = sequence(depth);
    while (take("|")) {
      result_.whole += '|';
      const Fragment next = sequence(depth);
      any = {any.first | next.first, any.last | next.last, any.sufficient | next.sufficient,
             any.may_be_empty || next.may_be_empty, any.can_always_be_empty || next.can_always_be_empty};
    }
    return any;
  }

  Fragment sequence(int depth) {
    const auto when = [](bool condition, const Atoms& atoms) { return condition ? atoms : Atoms(); };
    Fragment all;
    while (at_ < source_.size() && !sees_one_of("|)")) {
      const bool is_group = sees("(");
      const Fragment next = repeated(is_group ? group(depth + 1) : single(), is_group);
      link(all.last, next.first);
      all = {all.first | when(all.may_be_empty, next.first), next.last | when(next.may_be_empty, all.last),
             when(next.can_always_be_empty, all.sufficient) | when(all.can_always_be_empty, next.sufficient),
             all.may_be_empty && next.may_be_empty, all.can_always_be_empty && next.can_always_be_empty};
    }
    return all;
  }

  Fragment group(int depth) {
    if (depth > group_depth_limit) stop(fmt::format("at most {} groups deep", group_depth_limit));
    const size_t begin = at_++;
    const bool ignored_case = ignores_case_;
    const bool looks_ahead = take("?=") || take("?!");
    if (take("?i:")) ignores_case_ = true;
    if (at_ == begin + 1 && !take("?:") && take("?")) stop_at(begin);
    result_.whole += looks_ahead ? source_.substr(begin, 3) : "(?:";
    result_.whole += "(?:";
    const Fragment inside = alternatives(depth);
    if (!take(")")) stop("whose brackets pair up");
    result_.whole += ")(?C))";
    // Only Oniguruma lets a ligature match the letters that it stands for.
    for (const char* letters : {"ss", "st", "ff", "fi", "fl"}) {
      if (ignores_case_ && to_lower(source_.substr(begin, at_ - begin)).find(letters) != std::string::npos) {
        stop_at(begin);
      }
    }
    ignores_case_ = ignored_case;
    return looks_ahead ? lookahead(inside) : inside;
  }
  // NOLINTEND(misc-no-recursion)

  static Fragment lookahead(const Fragment& inside) {
    return {.first = inside.first, .can_always_be_empty = false};
  }

  Fragment repeated(Fragment part, bool is_group) {
    const size_t begin = at_;
    if (!sees_one_of("?*+{")) return part;
    const char32_t kind = take_character();
    uint32_t least = kind == '+' ? 1 : 0;
    uint32_t most = kind == '?' ? 1 : repeat_limit;
    if (kind == '{') {
      if (!take_number(least, 10, 4)) stop_at(begin);
      if (!take(",")) most = least;
      take_number(most, 10, 4);
      if (!take("}") || least > most || most > repeat_limit) stop_at(begin);
    }
    // After braces, the two engines read these differently.
    const bool is_possessive = kind != '{' && !take("?") && !is_group && take("+");
    if (sees_one_of("?*+{") || part.may_be_empty || most == 0) stop_at(begin);
    result_.whole.append(source_.substr(begin, at_ - begin)).append("(?C)");
    if (most > 1) link(part.last, part.first);
    if (least > 1) part.sufficient.reset();
    part.may_be_empty = least == 0;
    part.can_always_be_empty = least == 0 && !is_possessive;
    return part;
  }

  Fragment single() {
    if (take("$")) {
      result_.whole += "(?!";
      const Fragment within_line = atom("[^\\n]");
      result_.whole += ')';
      return lookahead(within_line);
    }
    if (sees_one_of("^?*+{")) stop_at(at_);
    if (take(".")) return atom("[^\\n]");
    if (take("[")) return atom(bracketed());
    if (sees("\\P") || sees("\\D")) return atom("[^" + member() + "]");
    return atom("[" + member() + "]");
  }

  Fragment atom(const std::string& set) {
    if (result_.atoms.size() == atom_limit)
      stop(fmt::format("of at most {} characters and classes", atom_limit));
    Atoms self;
    self.set(result_.atoms.size());
    result_.atoms.push_back(ignores_case_ ? "(?i:" + set + ")" : set);
    result_.followers.emplace_back();
    result_.whole += result_.atoms.back();
    return {self, self, self, false, false};
  }

  /// The rest of a class. One inside another adds its members.
  std::string bracketed() {
    std::string set = take("^") ? "[^" : "[";
    if (sees("]") || (ignores_case_ && set.size() > 1)) stop_at(at_ - 1);
    for (int depth = 1; depth > 0;) {
      for (const char* text : {"[^", "[:", "[]", "&&", "\\P", "\\D"}) {
        if (take(text)) stop_at(at_ - 2);
      }
      if (sees_one_of("[]")) {
        depth += take_character() == '[' ? 1 : -1;
        continue;
      }
      const size_t begin = at_;
      const std::string low = member();
      const std::string high = !sees("-]") && !sees("-[") && take("-") ? member() : "";
      if (!high.empty() && (low.rfind('\\') != 0 || high.rfind('\\') != 0)) stop_at(begin);
      set.append(low).append(high.empty() ? "" : "-").append(high);
    }
    return set + "]";
  }

  /// A character or an escape, as members of a class. \P and \D give what they exclude.
  std::string member() {
    const size_t begin = at_;
    if (!sees("\\p") && !sees("\\P") && !sees("\\d") && !sees("\\D") && !sees("\\s") && !sees("\\S")) {
      const char32_t point = literal();
      if (ignores_case_ && point >= 0x80) stop_at(begin);
      return escaped(point);
    }
    ++at_;
    const char32_t kind = take_character();
    if (ignores_case_) stop_at(begin);
    // PCRE2's own \s has U+180E too.
    if (kind == 's')
      return R"(\t-\r\x{20}\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000})";
    if (kind == 'S') {
      return R"(\x{0}-\x{8}\x{e}-\x{1f}!-\x{84}\x{86}-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027})"
             R"(\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff})";
    }
    if (kind == 'd' || kind == 'D') return category_members("Nd");
    // The rest have lost characters since Unicode 14, which a list of additions cannot express.
    for (const char* name :
         {"L",  "Lu", "Ll", "Lt", "Lm", "Lo", "M",  "N",  "Nd", "Nl", "No", "P",  "Pc", "Pd", "Ps", "Pe",
          "Pi", "Pf", "Po", "S",  "Sm", "Sc", "Sk", "So", "Z",  "Zs", "Zl", "Zp", "Cc", "Cf", "Co"}) {
      if (take(fmt::format("{{{}}}", name))) return category_members(name);
    }
    at_ = std::min(source_.find('}', at_), source_.size() - 1) + 1;
    stop_at(begin);
  }

  char32_t literal() {
    const size_t begin = at_;
    if (!take("\\")) return take_character();
    uint32_t point = 0;
    if (take("x{")) {
      if (!take_number(point, 16, 8) || !take("}")) stop_at(begin);
    } else if (take("u")) {
      if (!take_number(point, 16, 4) || at_ != begin + 6) stop_at(begin);
    } else if (take("x")) {
      if (!take_number(point, 16, 2) || point >= 0x80) stop_at(begin);
    } else if (sees_one_of("tnvfr")) {
      point = '\t' + static_cast<uint32_t>(std::string_view("tnvfr").find(source_[at_++]));
    } else {
      point = take_character();
      if ((point >= '0' && point <= '9') || ((point | 0x20U) >= 'a' && (point | 0x20U) <= 'z'))
        stop_at(begin);
    }
    return point;
  }

  std::string_view source_;
  size_t at_ = 0;
  bool ignores_case_ = false;
  TranslatedPattern result_;
};

}  // namespace

TranslatedPattern translate_pattern(std::string_view source) { return PatternTranslator(source).translate(); }

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (size_t at = 0; at < text.size();) pattern += escaped(next_character(text, at));
  return pattern;
}

}  // namespace lockstep::bpe
