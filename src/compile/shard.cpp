#include "compile/shard.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"

namespace lockstep {
namespace {

Placement starting_placement(const Shape& shape, const Division& division) {
  const auto dim = std::ranges::find_if(division.dims, [&](Dim candidate) { return shape.has(candidate); });
  return dim == division.dims.end() ? Placement::replicated() : Placement::split(*dim);
}

/// Carries placements through the nodes, on logical shapes.
class PlacementFlow {
 public:
  PlacementFlow(const Graph& graph, std::span<const Division> divisions)
      : result_{{graph.values, {}, graph.sections}, {}}, axes_(divisions.size()) {
    for (const Value& value : graph.values) {
      Distribution& distribution = result_.distributions.emplace_back(Distribution{value.type.shape});
      if (value.role != Role::input && value.role != Role::parameter && value.role != Role::state) continue;
      for (const Division& division : divisions) {
        distribution.placements.push_back(starting_placement(value.type.shape, division));
      }
    }
    for (const Node& node : graph.nodes) place(node);
  }

  ShardedGraph result() && { return std::move(result_); }

 private:
  std::vector<Placement>& placements_of(ValueId id) { return result_.distributions[id].placements; }

  void place(Node node) {
    const Types types = result_.graph.types_of(node);
    Operands<ValueId>& operands = node.operands;
    for (size_t axis = 0; axis < axes_ && node.phase != Phase::setup; ++axis) {
      std::vector<Placement> arriving;
      arriving.reserve(operands.inputs.size());
      for (const ValueId input : operands.inputs) arriving.push_back(placements_of(input)[axis]);
      const Placements rule = node.op.place(types, arriving);
      for (size_t i = 0; i < arriving.size(); ++i) {
        if (arriving[i] == rule.inputs[i]) continue;
        operands.inputs[i] = resharded(operands.inputs[i], {{}, axis, arriving[i], rule.inputs[i]}, node);
      }
      for (size_t i = 0; i < rule.outputs.size(); ++i) settle(operands.outputs[i], axis, rule.outputs[i]);
      for (size_t i = 0; i < rule.updates.size(); ++i) settle(operands.updates[i], axis, rule.updates[i]);
    }
    result_.graph.nodes.push_back(std::move(node));
  }

  /// The first writer of a value decides its placement, and the others must add like to like.
  void settle(ValueId id, size_t axis, Placement placement) {
    std::vector<Placement>& placements = placements_of(id);
    if (placements.size() == axis) placements.push_back(placement);
    LOCKSTEP_CHECK(placements[axis] == placement, "{} is written both {} and {}",
                   result_.graph.values[id].name, to_string(placements[axis]), to_string(placement));
  }

  /// Each change of a value's placement is made once, before its first reader.
  ValueId resharded(ValueId source, const ops::Reshard& change, const Node& reader) {
    const auto [entry, is_new] = resharded_.try_emplace({source, change.axis, change.to.kind, change.to.dim});
    if (is_new) {
      Graph& graph = result_.graph;
      entry->second = graph.add_value({"", graph.values[source].type});
      result_.distributions.push_back(result_.distributions[source]);
      placements_of(entry->second)[change.axis] = change.to;
      graph.nodes.push_back({change, {{source}, {entry->second}}, reader.section, reader.phase});
    }
    return entry->second;
  }

  ShardedGraph result_;
  size_t axes_;
  std::map<std::tuple<ValueId, size_t, Placement::Kind, Dim>, ValueId> resharded_;
};

/// From the `local`th index to the end of its range.
Range rest_of_range(const Indices& indices, int64_t local) {
  for (const Range& range : indices) {
    if (local < range.size()) return {range.begin + local, range.end};
    local -= range.size();
  }
  LOCKSTEP_UNREACHABLE("an index beyond the held ones");
}

}  // namespace

int64_t Distribution::held_elements() const {
  int64_t elements = 1;
  for (const Indices& indices : held) elements *= count_of(indices);
  return elements;
}

Range Distribution::logical_run(int64_t local) const {
  Range run{0, 1};
  int64_t stride = 1;
  bool inner_are_whole = true;
  for (auto dim = std::ssize(held) - 1; dim >= 0; --dim) {
    const Indices& indices = held[static_cast<size_t>(dim)];
    const int64_t size = logical.begin()[dim].size;
    const Range rest = rest_of_range(indices, local % count_of(indices));
    run = {run.begin + rest.begin * stride,
           inner_are_whole ? rest.end * stride : run.end + rest.begin * stride};
    inner_are_whole = inner_are_whole && indices == Indices{{0, size}};
    local /= count_of(indices);
    stride *= size;
  }
  return run;
}

ShardedGraph shard(const Graph& graph, const Mesh& mesh, std::span<const Division> divisions, int64_t rank) {
  ShardedGraph sharded = PlacementFlow(graph, divisions).result();
  for (size_t id = 0; id < sharded.distributions.size(); ++id) {
    Distribution& distribution = sharded.distributions[id];
    Shape& local = sharded.graph.values[id].type.shape;
    for (const auto& [dim, size] : distribution.logical) {
      // Where two axes split one dimension, the later division cuts up the earlier one's part.
      Range part{0, size};
      for (size_t axis = 0; axis < distribution.placements.size(); ++axis) {
        if (distribution.placements[axis] != Placement::split(dim)) continue;
        part = part_of(part, divisions[axis].axis.size, mesh.coordinate(rank, divisions[axis].axis));
      }
      distribution.held.push_back({part});
      local = local.resized(dim, part.size());
    }
  }
  return sharded;
}

}  // namespace lockstep
