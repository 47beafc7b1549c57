#include "data/bpe/added_tokens.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "data/bpe/unicode.hpp"

namespace lockstep::bpe {
namespace {

constexpr size_t added_token_limit_bytes = 256;
/// Unicode's \w: the alphabetic characters, circled letters among them, and marks, digits and connectors.
constexpr std::string_view word_character_pattern =
    R"([\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200c}\x{200d}\x{24b6}-\x{24e9})"
    R"(\x{1f130}-\x{1f149}\x{1f150}-\x{1f169}\x{1f170}-\x{1f189}])";

constexpr char32_t any_character = 0x110000;
uint64_t seam_key(char32_t left, char32_t right) { return uint64_t{left} << 32U | right; }

size_t after_white_space(std::string_view text, size_t at) {
  for (size_t next = at; next < text.size() && is_white_space(next_character(text, next));) at = next;
  return at;
}

size_t before_white_space(std::string_view text, size_t at, size_t lowest) {
  for (size_t next = at; next > lowest && is_white_space(previous_character(text, next));) at = next;
  return at;
}

}  // namespace

std::vector<AddedToken> read_added_tokens(const Field& field, const Vocabulary& vocabulary,
                                          const Normalizer& normalizer) {
  if (field.is_null()) return {};
  std::map<std::string_view, int32_t> ids;
  std::map<int32_t, AddedToken> by_id;
  int32_t next_id = vocabulary.count();
  for (const Field& entry : field.items()) {
    const std::string_view name = entry["content"].text();
    if (name.empty()) continue;
    if (name.size() > added_token_limit_bytes) {
      entry["content"].reject_unsupported(
          fmt::format("added tokens of at most {} bytes", added_token_limit_bytes));
    }
    int32_t& id = ids.try_emplace(name, vocabulary.find(name)).first->second;
    if (id == no_token) {
      id = next_id++;
      if (!vocabulary.text(id).empty()) {
        entry["content"].reject(fmt::format("would get the id {}, which the vocabulary uses", id));
      }
    }
    const bool is_special = entry["special"].flag(false);
    const bool is_normalized = entry["normalized"].flag(!is_special);
    std::string storage;
    by_id[id] = {std::string(name),
                 std::string(is_normalized ? normalizer.apply(name, false, storage) : name),
                 id,
                 is_special,
                 is_normalized,
                 entry["single_word"].flag(false),
                 entry["lstrip"].flag(false),
                 entry["rstrip"].flag(false)};
  }
  std::vector<AddedToken> tokens;
  tokens.reserve(by_id.size());
  for (auto& [id, token] : by_id) tokens.push_back(std::move(token));
  return tokens;
}

AddedTokenFinder::AddedTokenFinder(const std::vector<AddedToken>& all, bool normalized) {
  std::ranges::copy_if(all, std::back_inserter(tokens_),
                       [&](const AddedToken& token) { return token.is_normalized == normalized; });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<unsigned char>(token.text.front()));
    any_strips_ = any_strips_ || token.strips_left || token.strips_right;
    size_t at = 0;
    const char32_t first = next_character(token.text, at);
    char32_t left = first;
    if (token.is_single_word) {
      unsafe_seams_.insert(seam_key(any_character, first));
      if (!word_character_) word_character_.emplace(word_character_pattern, "single_word");
    }
    while (at < token.text.size()) {
      const char32_t right = next_character(token.text, at);
      unsafe_seams_.insert(seam_key(left, right));
      left = right;
    }
    unsafe_seams_.insert(seam_key(left, any_character));
  }
}

const AddedToken* AddedTokenFinder::longest_at_start(std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;  // Those that agree with the text before `at`.
  for (size_t at = 0; at < text.size() && !candidates.empty(); ++at) {
    const auto byte_there = [at](const AddedToken& token) {
      return at < token.text.size() ? int{static_cast<unsigned char>(token.text[at])} : -1;
    };
    candidates =
        std::ranges::equal_range(candidates, int{static_cast<unsigned char>(text[at])}, {}, byte_there);
    if (!candidates.empty() && candidates.front().text.size() == at + 1) longest = candidates.data();
  }
  return longest;
}

bool AddedTokenFinder::touches_word(std::string_view text, size_t begin, size_t end) const {
  const char32_t before = begin > 0 ? previous_character(text, begin) : U' ';
  const char32_t after = end < text.size() ? next_character(text, end) : U' ';
  const PairMatching pair = word_character_->judge_pair(before, after);
  return pair.left_always_matches || pair.right_always_matches;
}

void AddedTokenFinder::split(std::string_view text, std::vector<Part>& parts) const {
  parts.clear();
  size_t done = 0;
  size_t end_of_stripped = 0;  // Tokens are found in stripped space too, which must not be scanned for each.
  for (size_t at = tokens_.empty() ? text.size() : 0; at < text.size();) {
    size_t begin = at++;
    if (!first_bytes_[static_cast<unsigned char>(text[begin])]) continue;
    const AddedToken* token = longest_at_start(text.substr(begin));
    if (!token) continue;
    at = begin + token->text.size();
    if (token->is_single_word && touches_word(text, begin, at)) continue;
    if (token->strips_left) begin = before_white_space(text, begin, done);
    if (token->strips_right) end_of_stripped = after_white_space(text, std::max(at, end_of_stripped));
    const size_t end = token->strips_right ? end_of_stripped : at;
    // Stripping leaves nothing of a token that lies wholly in the space that the one before it stripped.
    if (token->strips_left && end <= done) continue;
    parts.push_back({text.substr(done, std::max(begin, done) - done), token->id});
    done = end;
  }
  parts.push_back({text.substr(done), no_token});
}

bool AddedTokenFinder::may_cut(const Seam& seam) const {
  return !(any_strips_ && is_white_space(seam.left)) &&
         !unsafe_seams_.contains(seam_key(seam.left, seam.right)) &&
         !unsafe_seams_.contains(seam_key(seam.left, any_character)) &&
         !unsafe_seams_.contains(seam_key(any_character, seam.right));
}

}  // namespace lockstep::bpe
