#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "runtime/transport.hpp"

namespace CLI {
class App;
}

namespace lockstep::cli {

/// Runs `rank_main` on every rank: the launcher's processes, or else `ranks` threads (by default 2).
using Launch =
    std::function<void(std::optional<int64_t> ranks, const std::function<void(Transport&)>& rank_main)>;

/// Adds `inspect collective` and `bench collectives`.
void add_collective_commands(CLI::App& inspect, CLI::App& bench, Launch launch);

}  // namespace lockstep::cli
