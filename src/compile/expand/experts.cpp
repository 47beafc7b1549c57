#include <map>

#include "compile/expand/expand.hpp"

namespace lockstep {
namespace {

/// Not Dim::row, whose transfers are those of sequence parallelism.
constexpr Placement by_place = Placement::split(Dim::element);

/// The values of one pass of some rows through a rank's experts, as far as it has got.
struct ExpertPass {
  ValueId experts = 0;
  ValueId x = 0;
  std::vector<ValueId> gate_up{};
  ValueId dy = 0;
  ValueId activated = 0;
  std::vector<ValueId> d_gate_up{};
};

class ExpertExpansion {
 public:
  explicit ExpertExpansion(Rewriter& rewriter) : rewriter_(rewriter), axis_(rewriter.divisions().experts) {}

  bool replace(const Node& node) {
    if (node.op.as<ops::Experts>()) {
      const std::vector<Placement>& weights = rewriter_.distribution(node.operands.inputs[2]).placements;
      const bool is_split = std::ranges::count(weights, Placement::split(Dim::ffn)) > 0;
      sharers_ = is_split ? rewriter_.divisions().tensor : std::nullopt;
      forward(node);
    } else if (node.op.as<ops::ExpertsGrad>()) {
      backward(node);
    } else if (node.op.as<ops::ExpertsWeightGrad>()) {
      add_weight_gradients(kept_.at(node.operands.inputs[0]).pass, node.operands.updates);
    } else {
      return false;
    }
    return true;
  }

 private:
  /// What later phases read of the first round.
  struct Kept {
    ExpertPass pass;
    ValueId counts = 0;
    ops::Queues queues{};
  };

  // The local work. `in` is the inputs of ops::Experts.

  ExpertPass project(ValueId experts, ValueId x, const std::vector<ValueId>& in) {
    return {experts, x, rewriter_.apply(ops::GroupedLinear{{}, 2}, {experts, in[2], x})};
  }

  void finish_forward(const ExpertPass& pass, const std::vector<ValueId>& in, ValueId y) {
    rewriter_.emit(ops::GroupedLinear{},
                   {pass.experts, in[3], rewriter_.apply(ops::GatedActivation{}, pass.gate_up)[0]}, {y});
  }

  void go_back(ExpertPass& pass, const std::vector<ValueId>& in, ValueId dx) {
    const ValueId d_activated = rewriter_.apply(ops::GroupedInputGrad{}, {pass.experts, in[3], pass.dy})[0];
    const std::vector<ValueId> results = rewriter_.apply(ops::GatedActivationGrad{{}, {}, /*activates=*/true},
                                                         {d_activated, pass.gate_up[0], pass.gate_up[1]});
    pass.d_gate_up = {results[0], results[1]};
    pass.activated = results[2];
    rewriter_.emit(ops::GroupedInputGrad{{}, 2}, {pass.experts, in[2], pass.d_gate_up[0], pass.d_gate_up[1]},
                   {dx});
  }

  void add_weight_gradients(const ExpertPass& pass, const std::vector<ValueId>& sums) {
    rewriter_.emit(ops::GroupedWeightGrad{}, {pass.experts, pass.activated, pass.dy}, {}, {sums[1]});
    rewriter_.emit(ops::GroupedWeightGrad{{}, 2},
                   {pass.experts, pass.x, pass.d_gate_up[0], pass.d_gate_up[1]}, {}, {sums[0]});
  }

  // The rounds.

  Kept exchange_counts(const std::vector<ValueId>& in, size_t axis) {
    const int64_t members = rewriter_.members(axis);
    const int64_t own_experts = rewriter_.type(in[2]).shape[Dim::expert];
    const ValueId own = zeros({DType::int64, {{Dim::candidate, members * own_experts}}});
    rewriter_.emit(ops::CountChoices{}, {in[1]}, {}, {own});
    const ValueId counts = rewriter_.fresh({DType::int64, {{Dim::element, members * members * own_experts}}});
    rewriter_.emit(ops::Reshard{{}, axis, Placement::split(Dim::element), Placement::replicated()}, {own},
                   {counts});
    const Divisions& divisions = rewriter_.divisions();
    const int64_t groups = divisions.mesh.tokens().size / divisions.expert_ranks;
    const int64_t all_rows = rewriter_.distribution(in[0]).logical.tokens().elements();
    return {{}, counts, {members, own_experts, round_capacity(ceil_div(all_rows, groups * members))}};
  }

  ValueId zeros(const TensorType& type) {
    const ValueId value = rewriter_.fresh(type);
    rewriter_.emit(ops::Clear{}, {}, {}, {value});
    return value;
  }

  /// Emits `round(is_first)` once, and again as a loop for as long as some rank has more to do.
  template <class Round>
  void in_rounds(const Kept& kept, Round round) {
    now_ = kept;
    rounds_ = zeros({DType::int32, {{Dim::element, sizeof(ops::Rounds) / sizeof(int32_t)}}});
    for (const bool is_first : {true, false}) {
      if (!is_first) rewriter_.set_loop(rounds_);
      round(is_first);
      rewriter_.emit(ops::NextRound{{}, kept.queues}, {kept.counts}, {}, {rounds_});
    }
    rewriter_.set_loop(std::nullopt);
  }

  ValueId served_experts() {
    return rewriter_.apply(ops::RoundExperts{{}, now_.queues, rewriter_.member(axis_.value())},
                           {now_.counts, rounds_})[0];
  }

  ValueId fresh_round_of(ValueId rows) {
    return rewriter_.fresh(rewriter_.type(rows).with_rows(now_.queues.capacity));
  }

  // Tensor ranks that split the experts' width all need every row of a round. Each carries a part of it over
  // the experts' axis, which is usually the slow one, and they share or sum the parts among themselves.

  Range own_places() const {
    const Range all{0, now_.queues.capacity};
    return sharers_ ? part_of(all, rewriter_.members(*sharers_), rewriter_.member(*sharers_)) : all;
  }

  void reshard_round(ValueId round, Placement from, Placement to) {
    if (!sharers_) return;
    ops::Reshard change{{}, *sharers_, from, to};
    const int64_t members = rewriter_.members(*sharers_);
    for (int64_t member = 0; member < members; ++member)
      change.counts.push_back(part_of({0, now_.queues.capacity}, members, member).size());
    rewriter_.emit(change, {}, {}, {round});
  }

  ValueId dispatch(ValueId rows) {
    const ValueId received = fresh_round_of(rows);
    rewriter_.emit(ops::Dispatch{{}, axis_.value(), now_.queues, false, own_places()},
                   {now_.counts, rounds_, rows}, {received});
    reshard_round(received, by_place, Placement::replicated());
    return received;
  }

  /// Each row comes home whole to one of the sharers and stays zero on the others, so it is still their sum.
  void send_back(ValueId served, ValueId rows, bool is_first) {
    reshard_round(served, Placement::partial(), by_place);
    const bool writes_all = is_first && !sharers_;
    if (is_first && sharers_) rewriter_.emit(ops::Clear{}, {}, {}, {rows});
    const std::vector<ValueId> none;
    const std::vector<ValueId> home{rows};
    rewriter_.emit(ops::Dispatch{{}, axis_.value(), now_.queues, true, own_places()},
                   {now_.counts, rounds_, served}, writes_all ? home : none, writes_all ? none : home);
  }

  ExpertPass start_round(const std::vector<ValueId>& in) {
    const ValueId experts = served_experts();
    return project(experts, dispatch(in[0]), in);
  }

  // The three ops. Each finds what the one before kept under the first of its outputs that only they read.

  void forward(const Node& node) {
    const std::vector<ValueId>& in = node.operands.inputs;
    const ValueId y = node.operands.outputs[0];
    Kept& kept = kept_[node.operands.outputs[1]];
    if (!axis_) {
      kept.pass = project(in[1], in[0], in);
      finish_forward(kept.pass, in, y);
      return;
    }
    kept = exchange_counts(in, *axis_);
    in_rounds(kept, [&](bool is_first) {
      const ExpertPass pass = start_round(in);
      const ValueId served = fresh_round_of(y);
      finish_forward(pass, in, served);
      send_back(served, y, is_first);
      if (is_first) kept.pass = pass;
    });
  }

  void backward(const Node& node) {
    const std::vector<ValueId>& in = node.operands.inputs;
    const ValueId d_rows = node.operands.outputs[0];
    Kept& kept = kept_[node.operands.outputs[1]] = kept_.at(in[4]);
    if (!axis_) {
      kept.pass.dy = in[6];
      go_back(kept.pass, in, d_rows);
      return;
    }
    in_rounds(kept, [&](bool is_first) {
      ExpertPass pass = is_first ? kept.pass : start_round(in);
      pass.dy = dispatch(in[6]);
      const ValueId served = fresh_round_of(d_rows);
      go_back(pass, in, served);
      send_back(served, d_rows, is_first);
      if (is_first) {
        kept.pass = pass;
      } else {
        add_weight_gradients(pass, node.operands.updates);
      }
    });
  }

  Rewriter& rewriter_;
  std::optional<size_t> axis_;
  std::optional<size_t> sharers_;  ///< The tensor axis, if it splits the experts.
  std::map<ValueId, Kept> kept_;
  // Of the rounds that are being emitted.
  Kept now_;
  ValueId rounds_ = 0;
};

}  // namespace

void expand_experts(Rewriter& rewriter) {
  ExpertExpansion expansion(rewriter);
  rewriter.rewrite([&](const Node& node) { return expansion.replace(node); });
}

}  // namespace lockstep
