#include "graph/placement.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

/// A split of features wins over one of tokens, so that activations travel and weights stay.
std::optional<Dim> first_split(std::span<const Placement> arriving, std::initializer_list<Dim> whole) {
  std::optional<Dim> first;
  for (const Placement placement : arriving) {
    if (!placement.is_split() || std::ranges::find(whole, placement.dim) != whole.end()) continue;
    if (!first || (counts_tokens(*first) && !counts_tokens(placement.dim))) first = placement.dim;
  }
  return first;
}

}  // namespace

std::string to_string(Placement placement) {
  if (placement.is_split()) return fmt::format("split({})", name_of(placement.dim));
  return placement == Placement::partial() ? "partial" : "replicated";
}

Placements split_along(const Types& types, Dim dim) {
  Placements placements = types.map([&](const TensorType& type) {
    return type.shape.has(dim == Dim::row ? Dim::seq : dim) ? Placement::split(dim) : Placement::partial();
  });
  std::ranges::replace(placements.inputs, Placement::partial(), Placement::replicated());
  return placements;
}

Placements all_replicated(const Types& types) {
  return types.map([](const TensorType&) { return Placement::replicated(); });
}

Placements follow_split(const Types& types, std::span<const Placement> arriving,
                        std::initializer_list<Dim> whole) {
  const std::optional<Dim> dim = first_split(arriving, whole);
  return dim ? split_along(types, *dim) : all_replicated(types);
}

Placements follow_split_or_partial(const Types& types, std::span<const Placement> arriving, size_t linear,
                                   std::initializer_list<Dim> whole) {
  Placements placements = follow_split(types, arriving, whole);
  if (!first_split(arriving, whole) && arriving[linear] == Placement::partial()) {
    placements.inputs[linear] = Placement::partial();
    std::ranges::fill(placements.outputs, Placement::partial());
    std::ranges::fill(placements.updates, Placement::partial());
  }
  return placements;
}

Placements place_by_queries(const Types& types, std::span<const Placement> arriving,
                            std::initializer_list<size_t> inputs_by_key,
                            std::initializer_list<size_t> outputs_by_key) {
  Placements placements = follow_split(types, arriving, {Dim::row, Dim::position, Dim::head_dim});
  if (placements.inputs[0] != Placement::split(Dim::seq)) return placements;
  for (const size_t input : inputs_by_key) placements.inputs[input] = Placement::replicated();
  for (const size_t output : outputs_by_key) placements.outputs[output] = Placement::partial();
  return placements;
}

}  // namespace lockstep
