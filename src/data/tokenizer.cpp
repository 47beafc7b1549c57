#include "data/tokenizer.hpp"

#include <algorithm>

namespace lockstep {

std::vector<int32_t> ByteTokenizer::encode(std::string_view text) const {
  std::vector<int32_t> tokens(text.size());
  std::ranges::transform(text, tokens.begin(), [](char byte) { return static_cast<unsigned char>(byte); });
  return tokens;
}

std::string ByteTokenizer::decode(std::span<const int32_t> tokens) const {
  std::string text;
  for (const int32_t token : tokens) {
    if (token >= 0 && token < end_of_document()) text.push_back(static_cast<char>(token));
  }
  return text;
}

}  // namespace lockstep
