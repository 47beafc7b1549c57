#include "graph/op.hpp"

#include <fmt/format.h>

namespace lockstep {

std::string_view Op::name() const {
  return visit([]<class Kind>(const Kind&) { return Kind::name; });
}

std::string Op::describe() const {
  const std::string attributes = visit([](const auto& op) { return op.attributes(); });
  return attributes.empty() ? std::string(name()) : fmt::format("{}{{{}}}", name(), attributes);
}

std::vector<TensorType> Op::infer(std::span<const TensorType> inputs) const {
  return visit([&](const auto& op) { return op.infer(inputs); });
}

Cost Op::cost(const Types& types) const {
  return visit([&](const auto& op) { return op.cost(types); });
}

void Op::differentiate(Backward& backward) const {
  visit([&](const auto& op) { op.differentiate(backward); });
}

Placements Op::place(const Types& types, std::span<const Placement> arriving) const {
  return visit([&](const auto& op) { return op.place(types, arriving); });
}

Storage Op::storage() const {
  return visit([](const auto& op) { return op.storage(); });
}

void Op::locate(const Share& share) {
  std::visit([&](auto& op) { op.locate(share); }, variant_);
}

Runner Op::runner() const {
  return visit([]<class Kind>(const Kind&) { return Kind::runner; });
}

bool Op::cheap_to_repeat() const {
  return visit([]<class Kind>(const Kind&) { return Kind::cheap_to_repeat; });
}

bool Op::operator==(const Op& other) const {
  return visit([&]<class Kind>(const Kind& op) {
    // Blocks with equal ops share their code, so an op's attributes must take part in the comparison.
    static_assert(
        std::is_empty_v<Kind> || !std::same_as<decltype(&Kind::operator==), decltype(&OpRules::operator==)>,
        "an op with attributes must default its own operator==");
    const Kind* same_kind = other.as<Kind>();
    return same_kind != nullptr && op == *same_kind;
  });
}

}  // namespace lockstep
