#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// Sends each input to a member of the rank's group, and receives each output from one. Members are counted
/// on from the rank itself, round the group, so ranks that do alike have equal ops.
struct Exchange : OpRules {
  static constexpr std::string_view name = "exchange";
  static constexpr Runner runner = Runner::transport;
  size_t axis = 0;
  std::vector<int64_t> to{};
  std::vector<int64_t> from{};
  /// A lone send or receive between pipeline stages, which has a stream to itself so that it holds nothing
  /// up.
  bool between_stages = false;

  std::string attributes() const;
  bool operator==(const Exchange&) const = default;
};

}  // namespace lockstep::ops
