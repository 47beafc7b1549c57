#include <map>
#include <set>

#include "compile/expand/expand.hpp"

namespace lockstep {
namespace {

/// How many of a node's leading inputs have a row for each token, if it is a product that treats each row
/// alone.
size_t row_inputs(const Node& node) {
  if (const auto* gradient = node.op.as<ops::LinearInputGrad>()) return gradient->count;
  return node.op.as<ops::Linear>() ? 1 : 0;
}

bool gathers_rows(const Node& node) {
  const auto* reshard = node.op.as<ops::Reshard>();
  return reshard != nullptr && reshard->from == Placement::split(Dim::row);
}

bool scatters_rows(const Node& node) {
  const auto* reshard = node.op.as<ops::Reshard>();
  return reshard != nullptr && reshard->to == Placement::split(Dim::row);
}

class RowOverlap {
 public:
  RowOverlap(Rewriter& rewriter, size_t axis)
      : rewriter_(rewriter), graph_(rewriter.graph()), axis_(axis), members_(rewriter.members(axis)) {
    std::map<ValueId, ValueId> unread_gathers;
    std::set<ValueId> unread_products;
    for (const Node& node : graph_.nodes) {
      const auto& [inputs, outputs, updates] = node.operands;
      if (row_inputs(node) == 1 && unread_gathers.contains(inputs[0])) {
        gathered_from_[inputs[0]] = unread_gathers[inputs[0]];
      } else if (row_inputs(node) > 0 && outputs.size() == 1) {
        unread_products.insert(outputs[0]);
      }
      if (scatters_rows(node) && unread_products.contains(updates[0])) scattered_to_[updates[0]] = outputs[0];
      for (const ValueId id : inputs) {
        ++readers_[graph_.whole_of(id)];
        unread_gathers.erase(graph_.whole_of(id));
        unread_products.erase(graph_.whole_of(id));
      }
      if (gathers_rows(node)) unread_gathers[outputs[0]] = inputs[0];
    }
  }

  bool replace(const Node& node) {
    const auto& [inputs, outputs, updates] = node.operands;
    if (scatters_rows(node)) return scattered_to_.contains(updates[0]);
    if (gathers_rows(node)) {
      if (gathered_from_.contains(outputs[0])) return true;
      graph_.nodes.insert(earliest_useful_place(node), node);
      return true;
    }
    if (row_inputs(node) == 0) return false;
    if (const auto shard = gathered_from_.extract(inputs[0])) {
      gather_beside(node, shard.mapped());
      return true;
    }
    if (!scattered_to_.contains(outputs[0])) return false;
    scatter_beside(node, scattered_to_[outputs[0]]);
    return true;
  }

 private:
  /// For a gather that no product takes over: ahead of the last product of its section and phase, which then
  /// hides it, unless it depends on that one.
  std::vector<Node>::iterator earliest_useful_place(const Node& gather) {
    for (auto node = graph_.nodes.end(); node != graph_.nodes.begin();) {
      --node;
      bool holds_back =
          node->section != gather.section || node->phase != gather.phase || node->loop.has_value();
      node->operands.for_each([&](ValueId id, Side side) {
        holds_back = holds_back || (side != Side::inputs && graph_.whole_of(id) == gather.operands.inputs[0]);
      });
      if (holds_back) break;
      if (node->op.cost(graph_.types_of(*node)).flops > 0) return node;
    }
    return graph_.nodes.end();
  }

  /// The rows of the member `distance` on.
  ValueId rows_at(ValueId whole, int64_t distance) {
    return graph_.add_window(
        whole, part_of({0, rewriter_.type(whole).rows()}, members_, rewriter_.member_at(axis_, distance)));
  }

  void exchange(int64_t distance, ValueId sent, ValueId received) {
    rewriter_.emit(ops::Exchange{{}, axis_, {distance}, {-distance}}, {sent}, {received});
  }

  /// The rank's own rows come first, while the next member's are on their way.
  void gather_beside(const Node& product, ValueId shard) {
    const ValueId whole = product.operands.inputs[0];
    for (int64_t distance = 0; distance < members_; ++distance) {
      if (distance + 1 < members_) exchange(distance + 1, shard, rows_at(whole, -distance - 1));
      Operands<ValueId> part = product.operands;
      part.inputs[0] = distance == 0 ? shard : rows_at(whole, -distance);
      for (ValueId& output : part.outputs) output = rows_at(output, -distance);
      rewriter_.emit(product.op, part.inputs, part.outputs);
      if (distance == 0 && readers_[whole] > 1) rewriter_.emit(ops::Sum{}, {shard}, {rows_at(whole, 0)});
    }
  }

  /// The rank's own rows come last, while the last member's terms are on their way.
  void scatter_beside(const Node& product, ValueId shard) {
    const TensorType whole = rewriter_.type(product.operands.outputs[0]);
    std::vector<ValueId> terms(static_cast<size_t>(members_));
    for (int64_t distance = 1; distance <= members_; ++distance) {
      std::vector<ValueId> inputs = product.operands.inputs;
      for (size_t i = 0; i < row_inputs(product); ++i) inputs[i] = rows_at(inputs[i], distance);
      const ValueId part = rewriter_.fresh(whole.with_rows(rewriter_.type(inputs[0]).rows()));
      rewriter_.emit(product.op, inputs, {part});
      ValueId& term = terms[static_cast<size_t>(rewriter_.member_at(axis_, -distance))];
      term = distance == members_ ? part : rewriter_.fresh(rewriter_.type(shard));
      if (term != part) exchange(distance, part, term);
    }
    rewriter_.emit(ops::Sum{{}, terms.size()}, terms, {shard});
  }

  Rewriter& rewriter_;
  Graph& graph_;
  size_t axis_;
  int64_t members_;
  std::map<ValueId, int> readers_;
  // The collectives that products take over, by their whole operand.
  std::map<ValueId, ValueId> gathered_from_;
  std::map<ValueId, ValueId> scattered_to_;
};

}  // namespace

void overlap_row_transfers(Rewriter& rewriter) {
  const Divisions& divisions = rewriter.divisions();
  if (!divisions.splits_rows) return;
  RowOverlap overlap(rewriter, divisions.tensor.value());
  rewriter.rewrite([&](const Node& node) { return overlap.replace(node); });
}

}  // namespace lockstep
