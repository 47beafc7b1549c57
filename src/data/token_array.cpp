#include "data/token_array.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "data/sample.hpp"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Stored>
void read_stored(const Path& path, const std::byte* data, int64_t first, std::span<int32_t> out,
                 int64_t vocab_size) {
  int64_t position = first;
  for (int32_t& token : out) {
    Stored id{};
    std::memcpy(&id, data + position * int64_t{sizeof id}, sizeof id);
    if (std::cmp_less(id, 0) || std::cmp_greater_equal(id, vocab_size)) {
      refuse(
          "{}: the token at position {} has id {}, outside the model's vocabulary of {} (ids 0 to {}). "
          "Use the tokenizer that belongs to the model, or raise model.config.vocab_size.",
          path.string(), position, id, vocab_size, vocab_size - 1);
    }
    token = static_cast<int32_t>(+id);
    ++position;
  }
}

auto reader_of(IntegerType type) {
  switch (type.bytes) {
    case 1: return type.is_signed ? read_stored<int8_t> : read_stored<uint8_t>;
    case 2: return type.is_signed ? read_stored<int16_t> : read_stored<uint16_t>;
    case 4: return type.is_signed ? read_stored<int32_t> : read_stored<uint32_t>;
    case 8: return type.is_signed ? read_stored<int64_t> : read_stored<uint64_t>;
    default: LOCKSTEP_UNREACHABLE("no integer has {} bytes", type.bytes);
  }
}

IntegerType type_of_held(const Documents& documents) {
  const bool narrow = std::holds_alternative<std::vector<uint16_t>>(documents.tokens);
  return narrow ? IntegerType{sizeof(uint16_t), false} : IntegerType{sizeof(int32_t), true};
}

}  // namespace

TokenArray::TokenArray(Path path, Documents documents)
    : path_(std::move(path)), type_(type_of_held(documents)), held_(std::move(documents)) {}

TokenArray::TokenArray(Path path, MappedFile file, std::span<const std::byte> data, IntegerType type)
    : path_(std::move(path)), type_(type), file_(std::move(file)), mapped_(data) {}

std::span<const std::byte> TokenArray::data() const {
  if (file_) return mapped_;
  return std::visit([](const auto& tokens) { return std::as_bytes(std::span(tokens)); }, held_.tokens);
}

int64_t TokenArray::next_target(int64_t first) const {
  while (first < std::ssize(held_.labels) && held_.labels[static_cast<size_t>(first)] == no_target) ++first;
  return first;
}

void TokenArray::read(int64_t first, std::span<int32_t> out, int64_t vocab_size) const {
  reader_of(type_)(path_, data().data(), first, out, vocab_size);
}

void TokenArray::apply_labels(int64_t first, std::span<int32_t> tokens) const {
  if (!held_.labels.empty()) std::copy_n(held_.labels.begin() + first, tokens.size(), tokens.begin());
}

void TokenArray::mark_document_ends(int64_t first, std::span<const int32_t> tokens,
                                    std::span<const int64_t> end_tokens, std::span<int32_t> marks) const {
  const int64_t stop = first + std::ssize(tokens);
  const auto mark_before = [&](int64_t end) { marks[static_cast<size_t>(end - 1 - first)] = 1; };
  std::ranges::transform(tokens, marks.begin(), [&](int64_t token) {
    return is_token_file() && std::ranges::find(end_tokens, token) != end_tokens.end() ? 1 : 0;
  });
  for (auto end = std::ranges::upper_bound(held_.ends, first); end != held_.ends.end() && *end <= stop;
       ++end) {
    mark_before(*end);
  }
  if (stop == size()) mark_before(stop);
}

void TokenArray::check(int64_t vocab_size) const {
  std::vector<int32_t> tokens(static_cast<size_t>(std::min(size(), int64_t{1} << 18)));
  for (int64_t first = 0; first < size(); first += std::ssize(tokens)) {
    tokens.resize(std::min(tokens.size(), static_cast<size_t>(size() - first)));
    read(first, tokens, vocab_size);
    release(first, std::ssize(tokens));
  }
}

void TokenArray::spot_check(int64_t vocab_size) const {
  constexpr int64_t stretches = 5;
  std::vector<int32_t> tokens(static_cast<size_t>(std::min<int64_t>(size(), 1024)));
  for (int64_t i = 0; i < stretches; ++i) {
    const int64_t first = (size() - std::ssize(tokens)) * i / (stretches - 1);
    read(first, tokens, vocab_size);
    release(first, std::ssize(tokens));
  }
}

void TokenArray::release(int64_t first, int64_t count) const {
  if (!file_) return;
  file_->release(
      mapped_.subspan(static_cast<size_t>(first * type_.bytes), static_cast<size_t>(count * type_.bytes)));
}

}  // namespace lockstep
