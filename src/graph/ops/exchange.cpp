#include "graph/ops/exchange.hpp"

#include <fmt/ranges.h>

namespace lockstep::ops {

std::string Exchange::attributes() const {
  return fmt::format("on axis {}: to [{}], from [{}]", axis, fmt::join(to, ", "), fmt::join(from, ", "));
}

}  // namespace lockstep::ops
