#include "graph/op_rules.hpp"

#include "base/error.hpp"
#include "graph/differentiate.hpp"

namespace lockstep {

Cost one_pass(const Types& types, double flops) {
  Cost cost{flops};
  types.for_each([&](const TensorType& type, Side side) {
    cost.bytes += static_cast<double>(type.bytes() * (side == Side::updates ? 2 : 1));
  });
  return cost;
}

void OpRules::differentiate(Backward& backward) const {
  LOCKSTEP_UNREACHABLE("{} has no gradient", backward.node().op.name());
}

void expect_type(std::string_view op, const TensorType& given, const TensorType& expected) {
  LOCKSTEP_CHECK(given == expected, "{} was given {} in place of {}", op, to_string(given),
                 to_string(expected));
}

}  // namespace lockstep
