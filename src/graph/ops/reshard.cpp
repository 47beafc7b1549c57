#include "graph/ops/reshard.hpp"

#include <fmt/format.h>

namespace lockstep::ops {

std::string_view Reshard::collective() const {
  if (from == Placement::replicated() || to == Placement::partial()) return "local";
  if (from == Placement::partial()) return to.is_split() ? "reduce_scatter" : "all_reduce";
  return "all_gather";
}

std::string Reshard::attributes() const {
  return fmt::format("{} on axis {}: {} to {}", collective(), axis, to_string(from), to_string(to));
}

}  // namespace lockstep::ops
