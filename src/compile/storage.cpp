#include "compile/storage.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {
namespace {

/// Starts with a store for each value, numbered as the values are, and merges them.
class StoreMerger {
 public:
  explicit StoreMerger(const Graph& graph) : graph_(graph), tenants_(graph.values.size()) {
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      const TensorType& type = graph.values[id].type;
      result_.stores.push_back({type.shape.features().elements(), type.bytes()});
      result_.homes.push_back({id, 0});
      tenants_[id] = {id};
    }
  }

  void place_side_by_side(std::span<const ValueId> values) {
    const Home first = result_.homes[values.front()];
    int64_t column = first.column + width_of(values.front());
    for (const ValueId id : values.subspan(1)) {
      const Home home = result_.homes[id];
      if (home.store != first.store || home.column != column) {
        Store& store = result_.stores[first.store];
        LOCKSTEP_CHECK(fills_its_store(id) && home.store != first.store && store.columns == column,
                       "%{} is wanted in two places at once", id);
        store.columns += width_of(id);
        store.bytes += graph_.values[id].type.bytes();
        move_store(home.store, {first.store, column});
      }
      column += width_of(id);
    }
  }

  /// Whichever of the two has a store to itself moves in with the other.
  void place_together(ValueId output, ValueId input) {
    if (fills_its_store(output)) {
      move_store(result_.homes[output].store, result_.homes[input]);
    } else if (fills_its_store(input)) {
      move_store(result_.homes[input].store, result_.homes[output]);
    }
  }

  Stores result() && { return std::move(result_); }

 private:
  int64_t width_of(ValueId id) const { return graph_.values[id].type.shape.features().elements(); }
  bool fills_its_store(ValueId id) const {
    return result_.stores[result_.homes[id].store].columns == width_of(id);
  }

  void move_store(size_t store, Home to) {
    for (const ValueId id : std::exchange(tenants_[store], {})) {
      result_.homes[id] = {to.store, to.column + result_.homes[id].column};
      tenants_[to.store].push_back(id);
    }
  }

  const Graph& graph_;
  Stores result_;
  std::vector<std::vector<ValueId>> tenants_;
};

}  // namespace

Stores share_storage(const Graph& graph) {
  StoreMerger merger(graph);
  const auto is_activation = [&](ValueId id) { return graph.values[id].role == Role::activation; };
  std::vector<const Node*> writer(graph.values.size());
  std::vector<const Node*> last_reader(graph.values.size());

  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.operands.outputs) writer[id] = &node;
    for (const ValueId id : node.operands.inputs) last_reader[id] = &node;
    for (const auto& [side, first, count] : node.op.storage().adjacent) {
      const auto values = std::span(node.operands.on(side)).subspan(first, count);
      if (is_activation(values.front())) merger.place_side_by_side(values);
    }
  }
  for (const Node& node : graph.nodes) {
    for (const Storage::Overwrite& overwrite : node.op.storage().overwrites) {
      const ValueId output = node.operands.outputs[overwrite.output];
      const ValueId input = node.operands.inputs[overwrite.input];
      // A value that comes from another section may come from another rank, into a buffer of its own.
      if (is_activation(input) && is_activation(output) && last_reader[input] == &node &&
          writer[input]->section == node.section && std::ranges::count(node.operands.inputs, input) == 1) {
        merger.place_together(output, input);
      }
    }
  }
  return std::move(merger).result();
}

}  // namespace lockstep
