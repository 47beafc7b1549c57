#pragma once

#include "backends/cpu/trial.hpp"

namespace lockstep::cpu::testing {

/// Compares the cpu kernel with the reference kernel in both types and layouts, on every instruction set and
/// multiplier that the machine has, and its bits on several threads with those on one.
void expect_twins(const std::function<Example(DType)>& make);

}  // namespace lockstep::cpu::testing
