#include "compile/expand/rewriter.hpp"

#include <algorithm>
#include <set>

namespace lockstep {

void Rewriter::emit(const Op& op, std::vector<ValueId> inputs, std::vector<ValueId> outputs, std::vector<ValueId> updates) {
  Operands<ValueId> operands{std::move(inputs), std::move(outputs), std::move(updates)};
  graph().nodes.push_back({op, std::move(operands), section_, phase_, loop_});
}

std::vector<ValueId> Rewriter::apply(const Op& op, std::vector<ValueId> inputs) {
  std::vector<ValueId> outputs = graph().add_node(op, std::move(inputs), {}, section_, phase_);
  graph().nodes.back().loop = loop_;
  return outputs;
}

void Rewriter::start_before_last_product(size_t mark) {
  std::vector<Node>& nodes = graph().nodes;
  const auto moved = nodes.begin() + static_cast<ptrdiff_t>(mark);
  std::set<ValueId> read;
  for (auto node = moved; node != nodes.end(); ++node) {
    for (const ValueId id : node->operands.inputs) read.insert(graph().whole_of(id));
  }
  for (auto node = moved; node != nodes.begin();) {
    --node;
    bool holds_back = node->section != section_ || node->phase != phase_ || node->loop.has_value();
    node->operands.for_each([&](ValueId id, Side side) {
      holds_back = holds_back || (side != Side::inputs && read.contains(graph().whole_of(id)));
    });
    if (holds_back) return;
    if (node->op.cost(graph().types_of(*node)).flops > 0) {
      std::rotate(node, moved, nodes.end());
      return;
    }
  }
}

}  // namespace lockstep
