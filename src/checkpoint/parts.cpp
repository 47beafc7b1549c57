#include "checkpoint/parts.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"

namespace lockstep {

std::string piece_name(std::string_view tensor, int64_t first) { return fmt::format("{}@{}", tensor, first); }

Parts::Parts(const Path& folder, const Manifest& manifest) {
  for (const auto& [name, elements] : manifest.tensor_elements) tensors_.try_emplace(name);
  for (int64_t rank = 0; rank < manifest.parts; ++rank) files_.emplace_back(folder / part_name(rank));
  for (const SafetensorsFile& file : files_) add_pieces(file);

  for (auto& [name, pieces] : tensors_) {
    std::ranges::sort(pieces, {}, [](const StoredPiece& piece) { return piece.elements.begin; });
    int64_t next = 0;
    bool adjoin = true;
    for (const StoredPiece& piece : pieces) {
      adjoin = adjoin && piece.elements.begin == next;
      next = piece.elements.end;
    }
    if (!adjoin || next != manifest.tensor_elements.at(name)) {
      refuse("{}: the parts do not hold each element of {} exactly once.", folder.string(), quote(name));
    }
  }
}

void Parts::add_pieces(const SafetensorsFile& file) {
  constexpr int64_t latest_start = int64_t{1} << 62;
  for (const auto& [name, tensor] : file.tensors()) {
    const std::string_view whole = std::string_view(name).substr(0, name.rfind('@'));
    int64_t first = -1;
    if (whole != name) std::from_chars(name.data() + whole.size() + 1, name.data() + name.size(), first);
    const auto entry = tensors_.find(whole);
    if (entry == tensors_.end() || first < 0 || first > latest_start || !tensor.dtype ||
        tensor.shape.size() != 1) {
      refuse("{}: {} is not a piece of a tensor in the manifest.", file.path().string(), quote(name));
    }
    entry->second.push_back({{first, first + tensor.shape.front()}, &file, &tensor});
  }
}

void Parts::read(std::string_view name, int64_t first, std::span<float> out) const {
  const auto entry = tensors_.find(name);
  LOCKSTEP_CHECK(entry != tensors_.end(), "no tensor {}", name);
  const std::vector<StoredPiece>& pieces = entry->second;
  auto piece = std::ranges::partition_point(
      pieces, [&](const StoredPiece& candidate) { return candidate.elements.end <= first; });
  for (; !out.empty(); ++piece) {
    LOCKSTEP_CHECK(piece != pieces.end(), "{} has no element {}", name, first);
    const int64_t count = std::min<int64_t>(std::ssize(out), piece->elements.end - first);
    piece->file->read(*piece->tensor, first - piece->elements.begin, out.first(count));
    out = out.subspan(count);
    first += count;
  }
}

}  // namespace lockstep
