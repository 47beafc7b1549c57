#include "data/bpe/vocabulary.hpp"

#include <fmt/format.h>

#include <bit>

#include "base/hash.hpp"
#include "base/text.hpp"

namespace lockstep::bpe {

Vocabulary::Vocabulary(const Field& field, uint64_t seed) : seed_(seed) {
  const simdjson::dom::object tokens = field.object();
  if (tokens.size() > token_id_limit)
    field.reject_unsupported(fmt::format("at most {} tokens", token_id_limit));
  slots_.resize(std::bit_ceil(2 * tokens.size() + 1));
  std::vector<bool> is_taken(token_id_limit);
  for (const auto entry : tokens) {
    const auto as_field = [&] { return field.child(entry.value, fmt::format("[{}]", quote(entry.key))); };
    uint64_t id = 0;
    if (entry.value.get(id) != simdjson::SUCCESS || id >= token_id_limit)
      as_field().integer_below(token_id_limit);
    const uint32_t hashed = hash(entry.key);
    Slot& slot = slots_[slot_of(entry.key, hashed)];
    if (slot.id != no_token) as_field().reject("the token has an id already");
    if (is_taken[id]) as_field().reject("another token has that id");
    is_taken[id] = true;
    slot = {hashed, static_cast<int32_t>(id)};
    if (id >= extents_.size()) extents_.resize(id + 1);
    extents_[id] = {static_cast<uint32_t>(texts_.size()), static_cast<uint32_t>(entry.key.size())};
    texts_ += entry.key;
    ++count_;
  }
}

std::string_view Vocabulary::text(int32_t id) const {
  if (id < 0 || id >= end()) return {};
  const Extent extent = extents_[static_cast<size_t>(id)];
  return {texts_.data() + extent.begin, extent.size};
}

uint32_t Vocabulary::hash(std::string_view token) const {
  return static_cast<uint32_t>(hash_bytes(std::as_bytes(std::span(token)), seed_));
}

size_t Vocabulary::slot_of(std::string_view token, uint32_t hashed) const {
  for (size_t at = hashed;; ++at) {
    at &= slots_.size() - 1;
    const Slot slot = slots_[at];
    if (slot.id == no_token || (slot.hash == hashed && text(slot.id) == token)) return at;
  }
}

}  // namespace lockstep::bpe
