#include "fuzz/mutator.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

// NOLINTNEXTLINE(readability-identifier-naming): it is libFuzzer's.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace lockstep::fuzz {
namespace {

void change_bytes(std::string& bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

/// Null unless it is an object.
Json object_in(const std::string& text) {
  if (!text.starts_with('{')) return {};
  const Json tree = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return tree.is_object() ? tree : Json();
}

std::vector<Json*> nodes_of(Json& root) {
  std::vector<Json*> nodes{&root};
  for (size_t next = 0; next < nodes.size(); ++next) {
    if (!nodes[next]->is_structured()) continue;
    for (Json& child : *nodes[next]) nodes.push_back(&child);
  }
  return nodes;
}

}  // namespace

Mutator::Mutator(const std::vector<Sections>& seeds) {
  for (const char* text : {"null", "true", "false", "0", "0.5", "\"\"", "[]", "{}"})
    grafts_.push_back({"", Json::parse(text)});
  for (const Sections& seed : seeds) {
    for (const std::string& section : seed) {
      Json tree = object_in(section);
      for (const Json* node : nodes_of(tree)) {
        if (!node->is_structured()) continue;
        for (const auto& [key, value] : node->items()) grafts_.push_back({key, value});
      }
    }
  }
  std::ranges::sort(grafts_, {}, &Graft::key);
}

void Mutator::mutate(Sections& input, uint32_t seed) {
  random_.seed(seed);
  const size_t place = below(input.size());
  if (below(64) == 0) {
    if (input.size() > 1 && below(2) == 0) {
      input.erase(input.begin() + static_cast<ptrdiff_t>(place));
    } else {
      input.push_back(input[place]);
    }
    return;
  }
  std::string& section = input[place];
  if (Json tree = below(8) == 0 ? Json() : object_in(section); !tree.is_null()) {
    change_tree(tree);
    section = json_text(tree);
  } else if (below(4) == 0) {
    change_binary(section);
  } else {
    change_text(section);
  }
}

uint64_t Mutator::edgy_number(uint64_t old) {
  const uint64_t power = uint64_t{1} << below(64);
  // Adding a high power often leaves a product as it was, modulo 2^64.
  const std::array<uint64_t, 7> centres{0,      old, old, power, old + power, uint64_t{1} << (61 + below(3)),
                                        0 - old};
  return centres[below(centres.size())] + (below(2) == 0 ? 0 : below(5) - 2);
}

void Mutator::change_binary(std::string& bytes) {
  const size_t width = below(2) == 0 ? 4 : 8;
  if (bytes.size() < width) return;
  // Headers and arrays are aligned to a file's end more often than to its start.
  char* const field = &bytes[bytes.size() - width - 4 * below((bytes.size() - width) / 4 + 1)];
  uint64_t number = 0;
  std::memcpy(&number, field, width);
  number = edgy_number(number);
  std::memcpy(field, &number, width);
}

void Mutator::change_text(std::string& text) {
  const size_t digits = text.find_first_of("0123456789", below(text.size() + 1));
  if (digits == std::string::npos || below(3) != 0) {
    change_bytes(text);
    return;
  }
  uint64_t number = 0;
  const char* const end = std::from_chars(&text[digits], text.data() + text.size(), number).ptr;
  text.replace(digits, static_cast<size_t>(end - &text[digits]), std::to_string(edgy_number(number)));
}

void Mutator::change_tree(Json& root) {
  const std::vector<Json*> nodes = nodes_of(root);
  Json& node = *nodes[below(nodes.size())];
  if (below(8) == 0) {
    node = grafts_[below(grafts_.size())].value;
  } else if (node.is_string()) {
    change_text(node.get_ref<std::string&>());
  } else if (node.is_array()) {
    change_list(node);
  } else if (node.is_object()) {
    change_object(node);
  } else if (node.is_boolean()) {
    node = !node.get<bool>();
  } else {
    change_number(node);
  }
}

void Mutator::change_number(Json& number) {
  const uint64_t bits = edgy_number(number.is_number_integer() ? number.get<uint64_t>() : 0);
  switch (below(8)) {
    case 0: number = static_cast<double>(bits) * 1e9; break;
    case 1: number = static_cast<int64_t>(bits); break;
    default: number = bits;
  }
}

void Mutator::change_list(Json& list) {
  if (list.empty() || below(3) == 0) {
    list.push_back(grafts_[below(grafts_.size())].value);
    return;
  }
  const size_t place = below(list.size());
  switch (below(3)) {
    case 0: list.erase(place); break;
    case 1: list.push_back(Json(list[place])); break;
    default: list[place].swap(list[below(list.size())]);
  }
}

void Mutator::change_object(Json& object) {
  if (object.empty() || below(4) == 0) {
    const Graft& graft = grafts_[below(grafts_.size())];
    object[graft.key] = graft.value;
    return;
  }
  const auto member = std::next(object.begin(), static_cast<ptrdiff_t>(below(object.size())));
  std::string key = member.key();
  Json value = *member;
  if (below(3) == 0) {
    // What the seeds have under the same key is the likeliest to be taken.
    const auto same = std::ranges::equal_range(grafts_, key, {}, &Graft::key);
    if (!same.empty()) *member = same[static_cast<ptrdiff_t>(below(same.size()))].value;
    return;
  }
  // It is removed, renamed or copied.
  const size_t fate = below(3);
  if (fate < 2) object.erase(member);
  if (fate == 0) return;
  change_text(key);
  object[key] = std::move(value);
}

}  // namespace lockstep::fuzz
