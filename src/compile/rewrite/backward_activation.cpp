#include "compile/rewrite/backward_activation.hpp"

#include <map>

namespace lockstep {

Graph activate_in_backward(Graph graph) {
  std::map<std::pair<ValueId, ValueId>, ValueId> results;  // By gate and up.
  std::map<ValueId, ValueId> copies;
  for (Node& node : graph.nodes) {
    std::vector<ValueId>& in = node.operands.inputs;
    if (node.op.as<ops::GatedActivation>()) {
      results[{in[0], in[1]}] = node.operands.outputs[0];
    } else if (const auto* gradient = node.op.as<ops::GatedActivationGrad>()) {
      const ValueId result = results.at({in[1], in[2]});
      copies[result] = graph.add_value(graph.values[result]);
      node.operands.outputs.push_back(copies[result]);
      node.op = ops::GatedActivationGrad{{}, gradient->curve, /*activates=*/true};
    } else if (node.phase == Phase::weights) {
      for (ValueId& id : in) id = copies.contains(id) ? copies[id] : id;
    }
  }
  return graph;
}

}  // namespace lockstep
