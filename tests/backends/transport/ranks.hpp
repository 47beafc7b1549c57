#pragma once

#include <functional>
#include <numeric>
#include <vector>

#include "runtime/transport.hpp"

namespace lockstep::testing {

/// Under a launcher, runs `test` as this process's rank. Otherwise runs it on threads, once for each of
/// several layouts with at most `most_ranks`.
void on_every_rank(const std::function<void(Transport&)>& test, size_t most_ranks = 64);

inline std::unique_ptr<Communicator> open_everyone(Transport& transport, Lane lane = Lane::collective) {
  std::vector<int64_t> ranks(transport.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return transport.open(ranks, lane);
}

template <class Container>
std::span<std::byte> bytes_of(Container& values) {
  return std::as_writable_bytes(std::span(values));
}

}  // namespace lockstep::testing
