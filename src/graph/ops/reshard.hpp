#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// A change of placement on one axis of the mesh, which is what a collective is. It turns its input into
/// its output, or changes its one update in place, where a shard lies at its own offset. A reduce-scatter
/// uses up its update, and may deliver the shard to an output.
struct Reshard : OpRules {
  static constexpr std::string_view name = "reshard";
  static constexpr Runner runner = Runner::transport;
  size_t axis = 0;  ///< An index into the program's axes.
  Placement from;
  Placement to;
  /// The whole is this many equal stretches, each cut into shards in the proportions of `counts`, or evenly.
  int64_t stretches = 1;
  std::vector<int64_t> counts{};

  /// "all_reduce", "reduce_scatter", "all_gather", or "local" where nothing travels.
  std::string_view collective() const;
  /// Where the operand that is not a shard is.
  Side whole_side(bool has_update) const {
    if (has_update) return Side::updates;
    return to.is_split() ? Side::inputs : Side::outputs;
  }
  std::string attributes() const;
  Storage storage() const {
    return collective() == "all_reduce" ? Storage{.overwrites = {{0, 0}}} : Storage{};
  }
  bool operator==(const Reshard&) const = default;
};

}  // namespace lockstep::ops
