#include "graph/graph.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {
namespace {

std::string label_of(const Graph& graph, ValueId id) {
  const ValueId whole = graph.whole_of(id);
  const Value& value = graph.values[whole];
  if (value.role == Role::gradient) return fmt::format("d({})", value.name);
  const std::string label = value.name.empty() ? fmt::format("%{}", whole) : value.name;
  const Range rows = graph.rows_of(id);
  return whole == id ? label : fmt::format("{}[{}:{}]", label, rows.begin, rows.end);
}

std::string labels_of(const Graph& graph, const std::vector<ValueId>& ids, bool with_types) {
  std::string text;
  for (const ValueId id : ids) {
    text += (text.empty() ? "" : ", ") + label_of(graph, id);
    if (with_types) text += " " + to_string(graph.values[id].type);
  }
  return text;
}

std::string_view role_name(Role role) {
  if (role == Role::input) return "input";
  if (role == Role::parameter) return "parameter";
  return role == Role::total ? "total" : "state";
}

}  // namespace

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

std::vector<ValueId> Graph::add_node(const Op& op, std::vector<ValueId> inputs, std::vector<ValueId> updates,
                                     size_t section, Phase phase) {
  Node node{op, {std::move(inputs), {}, std::move(updates)}, section, phase};
  for (const TensorType& type : op.infer(types_of(node).inputs)) {
    node.operands.outputs.push_back(add_value({"", type}));
  }
  nodes.push_back(std::move(node));
  return nodes.back().operands.outputs;
}

ValueId Graph::add_window(ValueId of, Range rows) {
  return add_value({.name = "",
                    .type = values[of].type.with_rows(rows.size()),
                    .window = RowsOf{whole_of(of), rows_of(of).begin + rows.begin}});
}

Range Graph::rows_of(ValueId id) const {
  const Value& value = values[id];
  const int64_t first = value.window ? value.window->first : 0;
  return {first, first + value.type.rows()};
}

std::optional<int64_t> Graph::size_of(Dim dim) const {
  const auto found =
      std::ranges::find_if(values, [&](const Value& value) { return value.type.shape.has(dim); });
  return found == values.end() ? std::nullopt : std::optional(found->type.shape[dim]);
}

Types Graph::types_of(const Node& node) const {
  return node.operands.map([&](ValueId id) { return values[id].type; });
}

Graph without_dead_nodes(Graph graph) {
  std::vector<bool> read(graph.values.size());
  const auto needed = [&](ValueId id) { return read[id] || graph.values[id].role == Role::result; };
  std::vector<Node> live;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    if (node.operands.updates.empty() && std::ranges::none_of(node.operands.outputs, needed)) continue;
    for (const ValueId input : node.operands.inputs) read[input] = true;
    live.push_back(std::move(node));
  }
  std::ranges::reverse(live);
  graph.nodes = std::move(live);
  return graph;
}

std::string_view name_of(Phase phase) {
  switch (phase) {
    case Phase::setup: return "setup";
    case Phase::forward: return "F";
    case Phase::recompute: return "R";
    case Phase::backward: return "B";
    case Phase::weights: return "W";
  }
  LOCKSTEP_UNREACHABLE("unknown phase");
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Value& value : graph.values) {
    if (value.role == Role::activation || value.role == Role::result || value.role == Role::gradient)
      continue;
    text += fmt::format("{:<9} {} {}\n", role_name(value.role), value.name, to_string(value.type));
  }
  const Node* previous = nullptr;
  for (const Node& node : graph.nodes) {
    if (previous == nullptr || previous->section != node.section || previous->phase != node.phase) {
      text += fmt::format("\n{} {}:\n", name_of(node.phase), graph.sections[node.section]);
    }
    previous = &node;
    const auto& [inputs, outputs, updates] = node.operands;
    text += fmt::format("  {}({})", node.op.describe(), labels_of(graph, inputs, false));
    if (!outputs.empty()) text += " -> " + labels_of(graph, outputs, true);
    if (!updates.empty()) text += " updates " + labels_of(graph, updates, false);
    if (node.loop) text += " while " + label_of(graph, *node.loop);
    text += '\n';
  }
  return text;
}

}  // namespace lockstep
