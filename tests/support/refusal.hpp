#pragma once

#include <gmock/gmock.h>

#include "base/error.hpp"

namespace lockstep::testing {

/// EXPECT_THAT([&] { ... }, is_refused_with("a.json", "line 3")): an InputError that says all of these.
template <class... Parts>
auto is_refused_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<InputError>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace lockstep::testing
