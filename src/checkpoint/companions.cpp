#include "checkpoint/companions.hpp"

#include "checkpoint/folders.hpp"

namespace lockstep {

Companions read_companions(const Path& folder) {
  constexpr int64_t limit_bytes = int64_t{1} << 30;
  Companions companions;
  for (const char* name :
       {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "tokenizer.model", "vocab.json",
        "merges.txt", "added_tokens.json", "chat_template.jinja", "generation_config.json"}) {
    if (is_present(folder / name)) companions[name] = read_file(folder / name, limit_bytes);
  }
  return companions;
}

Companions companions_to_ship(const Companions& companions, std::string_view tokenizer) {
  return tokenizer == byte_tokenizer_name ? Companions{} : companions;
}

}  // namespace lockstep
