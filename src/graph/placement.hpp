#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "graph/operands.hpp"

namespace lockstep {

/// How the ranks along one axis of the mesh hold a value.
struct Placement {
  enum class Kind : uint8_t {
    replicated,  ///< Each holds all of it.
    split,       ///< Each holds a part of `dim`.
    partial,     ///< Each holds a term, and the value is their sum.
  };
  Kind kind = Kind::replicated;
  Dim dim = Dim::element;

  static constexpr Placement replicated() { return {}; }
  static constexpr Placement split(Dim along) { return {Kind::split, along}; }
  static constexpr Placement partial() { return {Kind::partial}; }

  bool is_split() const { return kind == Kind::split; }
  bool operator==(const Placement&) const = default;
};

std::string to_string(Placement placement);

/// An op's answer for one axis: what it needs of its inputs, and what its outputs and updates then are.
using Placements = Operands<Placement>;

/// The rule of an op that works on the parts of `dim` independently, or sums over it. Operands that have
/// `dim` are split; other inputs are replicated; other results have summed over it, so they are partial.
Placements split_along(const Types& types, Dim dim);
Placements all_replicated(const Types& types);

/// split_along the first dimension, other than those in `whole`, that an input arrives split along.
/// If there is none, everything is replicated. An op that relates the tokens of a sequence to each other
/// must keep Dim::row whole.
Placements follow_split(const Types& types, std::span<const Placement> arriving,
                        std::initializer_list<Dim> whole = {});

/// follow_split for an op that is linear in input `linear`: where nothing is split, a partial input
/// stays partial, so that its sum is taken once, later.
Placements follow_split_or_partial(const Types& types, std::span<const Placement> arriving, size_t linear,
                                   std::initializer_list<Dim> whole = {});

/// follow_split for an op on a square of queries and keys. Where `seq` is split, each rank has its own
/// queries and all keys: the inputs that are `by_key` are replicated, and such outputs partial.
Placements place_by_queries(const Types& types, std::span<const Placement> arriving,
                            std::initializer_list<size_t> inputs_by_key,
                            std::initializer_list<size_t> outputs_by_key);

}  // namespace lockstep
