#include "data/bpe/word_encoder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "data/bpe/byte_alphabet.hpp"
#include "data/bpe/unicode.hpp"

namespace lockstep::bpe {
namespace {

/// One cache line. A word replaces whichever had its place, so the cache never grows.
struct alignas(64) CachedWord {
  uint64_t owner = 0;
  uint8_t size = 0;
  uint8_t token_count = 0;
  std::array<char, 26> text{};
  std::array<int32_t, 7> tokens{};
};
constexpr size_t cached_word_count = size_t{1} << 16U;
constexpr size_t cached_word_limit_bytes = sizeof(CachedWord::text);

char32_t in_byte_alphabet(char byte) { return byte_alphabet[static_cast<unsigned char>(byte)]; }

std::string in_byte_alphabet(std::string_view text) {
  std::string spelled;
  for (const char byte : text) spelled += to_utf8(in_byte_alphabet(byte));
  return spelled;
}

}  // namespace

WordEncoder::WordEncoder(const Field& model, bool is_byte_level, uint64_t fingerprint)
    : fingerprint_(fingerprint),
      is_byte_level_(is_byte_level),
      vocabulary_(model["vocab"], fingerprint),
      merges_(model["merges"], vocabulary_, fingerprint),
      ignores_merges_(model["ignore_merges"].flag(false)),
      fuses_unknowns_(model["fuse_unk"].flag(false)) {
  for (int32_t id = 0; id < vocabulary_.end(); ++id) {
    const std::string_view token = vocabulary_.text(id);
    if (token.empty()) continue;
    size_t size = 0;
    const char32_t point = next_character(token, size);
    if (size < token.size()) continue;
    if (point >= character_ids_.size()) character_ids_.resize(point + 1, no_token);
    character_ids_[point] = id;
  }
  const bool falls_back = model["byte_fallback"].flag(false);
  for (size_t byte = 0; byte < fallback_ids_.size(); ++byte) {
    fallback_ids_[byte] = falls_back ? vocabulary_.find(fmt::format("<0x{:02X}>", byte)) : no_token;
  }
  spells_everything_ = spells_everything();
  if (const Field unknown = model["unk_token"]; !unknown.is_null()) {
    unknown_ = vocabulary_.find(unknown.text());
    if (unknown_ == no_token && !spells_everything_) unknown.reject("is not in the vocabulary");
  }
}

bool WordEncoder::spells_everything() const {
  for (char32_t byte = 0; byte < 0xf5; ++byte) {
    if (byte == 0xc0 || byte == 0xc1) continue;  // Never in UTF-8.
    const bool is_spelled = is_byte_level_
                                ? id_of(byte_alphabet[byte]) != no_token
                                : fallback_ids_[byte] != no_token || (byte < 0x80 && id_of(byte) != no_token);
    if (!is_spelled) return false;
  }
  return true;
}

void WordEncoder::encode(std::string_view piece, std::vector<int32_t>& tokens) const {
  // Without a pre-tokenizer a piece is a whole document. Its words are where no merge reaches across.
  size_t begin = 0;
  if (piece.size() > cached_word_limit_bytes && !ignores_merges_) {
    size_t at = 0;
    for (char32_t left = next_character(piece, at); at < piece.size();) {
      const size_t seam = at;
      const char32_t right = next_character(piece, at);
      if (may_cut(left, right)) {
        encode_through_cache(piece.substr(begin, seam - begin), tokens);
        begin = seam;
      }
      left = right;
    }
  }
  encode_through_cache(piece.substr(begin), tokens);
}

bool WordEncoder::may_cut(char32_t left, char32_t right) const {
  if (ignores_merges_) return false;
  if (is_byte_level_) {
    left = left < 0x80 ? byte_alphabet[left] : byte_alphabet[0x80U | (left & 0x3fU)];
    right = right < 0x80 ? byte_alphabet[right] : in_byte_alphabet(to_utf8(right).front());
  }
  const bool knows_left = id_of(left) != no_token;
  const bool knows_right = id_of(right) != no_token;
  // An unknown character is dropped or fused, which brings others together.
  if (!spells_everything_ && !(knows_left && knows_right)) return false;
  return !merges_.may_join(knows_left ? left : U'>', knows_right ? right : U'<');  // The ends of <0xNN>.
}

void WordEncoder::encode_through_cache(std::string_view word, std::vector<int32_t>& tokens) const {
  if (word.size() > cached_word_limit_bytes) {
    encode_anew(word, tokens);
    return;
  }
  static thread_local std::vector<CachedWord> cache(cached_word_count);
  CachedWord& cached = cache[hash_bytes(std::as_bytes(std::span(word))) % cached_word_count];
  if (cached.owner == fingerprint_ && std::string_view(cached.text.data(), cached.size) == word) {
    tokens.insert(tokens.end(), cached.tokens.begin(), cached.tokens.begin() + cached.token_count);
    return;
  }
  const size_t begin = tokens.size();
  encode_anew(word, tokens);
  const auto added = std::span(tokens).subspan(begin);
  if (added.size() > cached.tokens.size()) return;
  cached = {fingerprint_, static_cast<uint8_t>(word.size()), static_cast<uint8_t>(added.size())};
  std::ranges::copy(word, cached.text.begin());
  std::ranges::copy(added, cached.tokens.begin());
}

void WordEncoder::encode_anew(std::string_view word, std::vector<int32_t>& tokens) const {
  if (ignores_merges_) {
    const int32_t whole = is_byte_level_ ? vocabulary_.find(in_byte_alphabet(word)) : vocabulary_.find(word);
    if (whole != no_token) {
      tokens.push_back(whole);
      return;
    }
  }
  const size_t begin = tokens.size();
  spell(word, tokens);
  merges_.apply(tokens, begin);
}

void WordEncoder::spell(std::string_view word, std::vector<int32_t>& tokens) const {
  const auto fallback_id = [&](char byte) { return fallback_ids_[static_cast<unsigned char>(byte)]; };
  // As in `tokenizers`, the unknown token waits for a known character, and bytes overtake it.
  bool owes_unknown = false;
  for (size_t at = 0; at < word.size();) {
    const char32_t point = is_byte_level_ ? in_byte_alphabet(word[at++]) : next_character(word, at);
    if (const int32_t id = id_of(point); id != no_token) {
      if (owes_unknown) tokens.push_back(unknown_);
      owes_unknown = false;
      tokens.push_back(id);
    } else if (const std::string bytes = to_utf8(point);
               std::ranges::count(bytes, no_token, fallback_id) == 0) {
      std::ranges::transform(bytes, std::back_inserter(tokens), fallback_id);
    } else if (unknown_ != no_token) {
      if (owes_unknown && !fuses_unknowns_) tokens.push_back(unknown_);
      owes_unknown = true;
    }
  }
  if (owes_unknown) tokens.push_back(unknown_);
}

}  // namespace lockstep::bpe
