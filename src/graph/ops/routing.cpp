#include "graph/ops/routing.hpp"

#include <fmt/format.h>

#include "graph/differentiate.hpp"

namespace lockstep::ops {
namespace {

constexpr Placement by_rows = Placement::split(Dim::row);

Placements place_routing(const Types& types, std::span<const Placement> arriving) {
  return follow_split(types, arriving, {Dim::row, Dim::candidate, Dim::hidden});
}

/// For an op whose input `chosen` is the choices or their slots: it splits rows if that does, and never else.
Placements follow_choices(const Types& types, std::span<const Placement> arriving, size_t chosen) {
  return arriving[chosen] == by_rows ? split_along(types, Dim::row) : place_routing(types, arriving);
}

}  // namespace

std::string RoutingRule::describe() const {
  std::string text = fmt::format("{}, top={}", sigmoid ? "sigmoid" : "softmax", chosen);
  if (clusters > 1) text += fmt::format(", clusters={}/{}", open_clusters, clusters);
  if (normalises) text += ", normalised";
  return gain == 1 ? text : text + fmt::format(", gain={}", gain);
}

std::vector<TensorType> Route::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[1], {DType::fp32, inputs[0].shape.features()});
  const Shape shape = inputs[0].shape.tokens().followed_by({{Dim::choice, rule.chosen}});
  return {{DType::fp32, shape}, {DType::int32, shape}};
}

void Route::differentiate(Backward& backward) const {
  std::vector<ValueId> inputs{backward.input(0), backward.output(1), backward.output_gradient(0)};
  const Shape logits = backward.type_of(backward.input(0)).shape;
  if (backward.node().operands.inputs.size() == 3) {
    const int64_t candidates = logits[Dim::candidate];
    const double factor = static_cast<double>(candidates) /
                          static_cast<double>(rule.chosen * logits[Dim::seq] * logits[Dim::seq]);
    inputs.push_back(
        backward.emit(BalanceSlopes{{}, candidates, factor}, {backward.output(1), backward.input(2)})[0]);
  }
  backward.contribute(backward.input(0), backward.emit(RouteGrad{{}, rule, logits[Dim::seq]}, inputs)[0]);
}

Placements Route::place(const Types& types, std::span<const Placement> arriving) const {
  return keeps_rows_split ? follow_split(types, arriving, {Dim::candidate}) : place_routing(types, arriving);
}

Placements RouteGrad::place(const Types& types, std::span<const Placement> arriving) const {
  if (arriving[1] == by_rows) return split_along(types, Dim::row);
  Placements placements = follow_split_or_partial(types, arriving, 2, {Dim::row, Dim::candidate});
  // The two gradients are added, so a sum over ranks must hold the slopes once.
  if (placements.inputs[2] == Placement::partial()) placements.inputs.back() = Placement::partial();
  return placements;
}

void RouteGrad::locate(const Share& share) {
  seq = share.count(Dim::seq);
  if (share.parts.contains(Dim::row)) first_row = share.first(Dim::row);
}

std::vector<TensorType> BalanceSlopes::infer(std::span<const TensorType> inputs) const {
  return {{DType::fp32, {{Dim::batch, inputs[0].shape[Dim::batch]}, {Dim::candidate, candidates}}}};
}

Placements BalanceSlopes::place(const Types& types, std::span<const Placement> arriving) const {
  return place_routing(types, arriving);
}

Placements CountChoices::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_choices(types, arriving, 0);
}

Placements SortChoices::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_choices(types, arriving, 0);
}

std::vector<TensorType> Spread::infer(std::span<const TensorType> inputs) const {
  return {{inputs[0].dtype, inputs[1].shape.followed_by(inputs[0].shape.features())}};
}

void Spread::differentiate(Backward& backward) const {
  backward.contribute(backward.input(0),
                      backward.emit(Collect{}, {backward.output_gradient(0), backward.input(1)})[0]);
}

Placements Spread::place(const Types& types, std::span<const Placement> arriving) const {
  return follow_choices(types, arriving, 1);
}

std::vector<TensorType> Collect::infer(std::span<const TensorType> inputs) const {
  expect_type(name, inputs[1], {DType::int32, inputs[0].shape.tokens()});
  return {{inputs[0].dtype, inputs[0].shape.without(Dim::choice)}};
}

void Collect::differentiate(Backward& backward) const {
  std::vector<ValueId> inputs = backward.node().operands.inputs;
  inputs.push_back(backward.output_gradient(0));
  const std::vector<ValueId> gradients = backward.emit(CollectGrad{}, inputs);
  backward.contribute(backward.input(0), gradients[0]);
  backward.contribute(backward.input(2), gradients[1]);
}

Placements Collect::place(const Types& types, std::span<const Placement> arriving) const {
  if (arriving[1] == by_rows) return split_along(types, Dim::row);
  return follow_split_or_partial(types, arriving, 0, {Dim::row, Dim::hidden});
}

Placements CollectGrad::place(const Types& types, std::span<const Placement> arriving) const {
  if (arriving[1] == by_rows) return split_along(types, Dim::row);
  Placements placements = follow_split_or_partial(types, arriving, 0, {Dim::row, Dim::hidden});
  // The rows' gradient does not depend on them.
  if (placements.inputs[0] == Placement::partial()) placements.outputs[0] = Placement::replicated();
  return placements;
}

}  // namespace lockstep::ops
