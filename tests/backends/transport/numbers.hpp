#pragma once

#include <vector>

#include "runtime/transport.hpp"

namespace lockstep::testing {

using Numbers = std::vector<int64_t>;

/// Elements enough that MPI buffers no message; and for two or three ranks, where that is cheap, enough that
/// a shard outgrows its part of the staging room.
inline int64_t many_for(const Transport& transport) {
  return transport.ranks() == 2 || transport.ranks() == 3 ? 1'100'003 : 20'003;
}

/// What `member` contributes. No two members or places are alike.
inline Numbers numbers_of(int64_t member, int64_t count) {
  Numbers numbers(count);
  int64_t* data = numbers.data();
  for (int64_t i = 0; i < count; ++i) data[i] = (member + 1) * (i + 1) - 1000;
  return numbers;
}

inline Numbers sum_of(int64_t members, int64_t count) {
  Numbers numbers(count);
  int64_t* data = numbers.data();
  for (int64_t i = 0; i < count; ++i) data[i] = members * (members + 1) / 2 * (i + 1) - 1000 * members;
  return numbers;
}

}  // namespace lockstep::testing
