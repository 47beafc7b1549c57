#pragma once

#include <cstdint>

/// Calls of operator new so far. A program that asks must compile allocations.cpp, which replaces it.
namespace lockstep::testing {

int64_t allocations_by_this_thread();
int64_t allocations_by_all_threads();

}  // namespace lockstep::testing
