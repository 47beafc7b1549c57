#pragma once

#include <hwy/targets.h>

#include <set>

#include "backends/cpu/vector/multiply.hpp"

namespace lockstep::cpu::testing {

/// Calls `visit()` under each target that this machine has and our kernels are built for.
template <class Visit>
void for_each_target(Visit visit) {
  std::set<std::string_view> visited;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    if (visited.insert(vector::target_name()).second) visit();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace lockstep::cpu::testing
