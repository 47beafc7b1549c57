#include "data/bpe/pre_tokenizer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/bpe/unicode.hpp"
#include "data/bpe/unicode_tables.hpp"

namespace lockstep::bpe {
namespace {

/// GPT-2's, which ByteLevel implies.
constexpr std::string_view byte_level_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::string digits_pattern(bool individually) {
  std::string pattern = "[\\p{N}";
  for (const CodeRange& range : digits_after_unicode_16)
    pattern += to_utf8(range.first) + "-" + to_utf8(range.last);
  return pattern + (individually ? "]" : "]+");
}

}  // namespace

PreTokenizer::PreTokenizer(const Field& field) {
  for (const Field& step : field.steps("pretokenizers")) {
    if (is_byte_level_) step["type"].reject_unsupported("steps that come before ByteLevel");
    add_step(step);
  }
}

void PreTokenizer::add_step(const Field& field) {
  const std::string_view type = field["type"].text();
  if (type == "ByteLevel") {
    is_byte_level_ = true;
    if (field["add_prefix_space"].flag(true)) stages_.emplace_back(Prefix{' ', false, has_split()});
    if (field["use_regex"].flag(true)) stages_.emplace_back(Split{{byte_level_pattern, field.place()}});
  } else if (type == "Digits") {
    stages_.emplace_back(Split{{digits_pattern(field["individual_digits"].flag(false)), field.place()}});
  } else if (type == "Split") {
    add_split(field);
  } else if (type == "Metaspace") {
    add_metaspace(field);
  } else {
    field["type"].reject_unsupported("ByteLevel, Digits, Metaspace, Split and Sequence");
  }
}

void PreTokenizer::add_split(const Field& field) {
  const std::string_view behavior = field["behavior"].text();
  const bool inverts = field["invert"].flag(false);
  Keeping keeping = Keeping::all;
  if (behavior == "Removed") {
    keeping = inverts ? Keeping::matches : Keeping::gaps;
  } else if (behavior == "MergedWithPrevious" || behavior == "MergedWithNext") {
    keeping = (behavior == "MergedWithNext") == inverts ? Keeping::match_with_gap_before
                                                        : Keeping::match_with_gap_after;
  } else if (behavior == "Contiguous") {
    keeping = Keeping::runs;
  } else if (behavior != "Isolated") {
    field["behavior"].reject_unsupported(
        "Isolated, Removed, MergedWithPrevious, MergedWithNext and Contiguous");
  }
  const bool is_regex = field["pattern"]["String"].is_null();
  const Field source = field["pattern"][is_regex ? "Regex" : "String"];
  try {
    const std::string pattern = is_regex ? std::string(source.text()) : literal_pattern(source.text());
    stages_.emplace_back(Split{{pattern, source.place()}, keeping});
  } catch (const UnsupportedPattern& supported) {
    source.reject_unsupported(supported.what());
  }
}

void PreTokenizer::add_metaspace(const Field& field) {
  const char32_t space = field["replacement"].character();
  const Field given = field["prepend_scheme"];
  std::string_view scheme = given.is_null() ? "always" : given.text();
  if (!field["add_prefix_space"].flag(true)) scheme = "never";
  if (scheme != "always" && scheme != "first" && scheme != "never")
    given.reject_unsupported("always, first and never");
  if (scheme == "first" && has_split()) given.reject_unsupported("always and never after a step that splits");
  stages_.emplace_back(Replace{space});
  if (scheme != "never") stages_.emplace_back(Prefix{space, scheme == "first", has_split()});
  if (field["split"].flag(true)) {
    stages_.emplace_back(
        Split{{literal_pattern(to_utf8(space)), field.place()}, Keeping::match_with_gap_after});
  }
}

bool PreTokenizer::has_split() const {
  return std::ranges::any_of(stages_, [](const auto& stage) { return std::holds_alternative<Split>(stage); });
}

void PreTokenizer::split(std::string_view text, Stretch stretch, Pieces& pieces) const {
  pieces.views.assign(text.empty() ? 0 : 1, text);
  pieces.storage.clear();
  for (const auto& stage : stages_)
    std::visit([&](const auto& step) { apply(step, stretch, pieces); }, stage);
}

void PreTokenizer::apply(const Split& split, Stretch /*stretch*/, Pieces& pieces) {
  std::vector<std::string_view>& parts = pieces.spare;
  parts.clear();
  for (const std::string_view piece : pieces.views) {
    bool follows_match = false;
    const auto add = [&](std::string_view part, bool is_match) {
      if (part.empty() || split.keeping == (is_match ? Keeping::gaps : Keeping::matches)) return;
      const Keeping joining = is_match ? Keeping::match_with_gap_before : Keeping::match_with_gap_after;
      const bool joins = split.keeping == (is_match == follows_match ? Keeping::runs : joining);
      if (joins && part.data() != piece.data()) {
        parts.back() = {parts.back().data(), parts.back().size() + part.size()};
      } else {
        parts.push_back(part);
      }
      follows_match = is_match;
    };
    split.pattern.find_all(piece, pieces.matches);
    const char* done = piece.data();
    for (const std::string_view match : pieces.matches) {
      add({done, static_cast<size_t>(match.data() - done)}, false);
      add(match, true);
      done = match.data() + match.size();
    }
    add({done, piece.data() + piece.size()}, false);
  }
  std::swap(pieces.views, parts);
}

void PreTokenizer::apply(const Replace& replace, Stretch /*stretch*/, Pieces& pieces) {
  const std::string space = to_utf8(replace.space);
  for (std::string_view& piece : pieces.views)
    piece = pieces.storage.emplace_back(replace_all(piece, " ", space));
}

void PreTokenizer::apply(const Prefix& prefix, Stretch stretch, Pieces& pieces) {
  if (prefix.only_opening_document && stretch != Stretch::opens_document) return;
  if (!prefix.follows_split && stretch == Stretch::continues) return;
  const std::string character = to_utf8(prefix.character);
  for (std::string_view& piece : pieces.views) {
    if (!piece.starts_with(character)) piece = pieces.storage.emplace_back(character).append(piece);
  }
}

SeamVerdict PreTokenizer::carry(Seam& seam) const {
  for (const auto& stage : stages_) {
    const SeamVerdict verdict = std::visit([&](const auto& step) { return judge(step, seam); }, stage);
    if (verdict != SeamVerdict::open) return verdict;
  }
  return SeamVerdict::open;
}

SeamVerdict PreTokenizer::judge(const Split& split, Seam& seam) {
  const PairMatching pair = split.pattern.judge_pair(seam.left, seam.right);
  if (pair.may_span) return SeamVerdict::unsafe;
  const bool ends_match = pair.left_always_matches && split.keeping != Keeping::match_with_gap_after;
  const bool starts_match = pair.right_always_matches && split.keeping != Keeping::match_with_gap_before;
  if (split.keeping == Keeping::runs) {
    const bool one_side_is_gap = !pair.left_may_match || !pair.right_may_match;
    return one_side_is_gap && (ends_match || starts_match) ? SeamVerdict::boundary : SeamVerdict::open;
  }
  return ends_match || starts_match ? SeamVerdict::boundary : SeamVerdict::open;
}

SeamVerdict PreTokenizer::judge(const Replace& replace, Seam& seam) {
  for (char32_t* point : {&seam.left, &seam.right}) {
    if (*point == ' ') *point = replace.space;
  }
  return SeamVerdict::open;
}

SeamVerdict PreTokenizer::judge(const Prefix& prefix, Seam& seam) {
  // After a split, nothing tells a piece that a cut began from one that would have begun anyway.
  return prefix.follows_split && seam.right != prefix.character ? SeamVerdict::unsafe : SeamVerdict::open;
}

}  // namespace lockstep::bpe
