#include "graph/ops/exact.hpp"

#include <fmt/format.h>

namespace lockstep::ops {

std::string AccumulateExactly::attributes() const { return fmt::format("bound={}", bound); }

}  // namespace lockstep::ops
