#pragma once

#include <utility>

#include "runtime/device.hpp"
#include "runtime/transport.hpp"

namespace lockstep {

/// The kernel of an op that a transport runs. `group` is that of the op's axis and lane, and must outlive it.
Kernel prepare_transfer(const Signature& signature, Communicator& group);

/// Such an op's index into the program's axes, and its lane.
std::pair<size_t, Lane> route_of(const Op& op);

}  // namespace lockstep
