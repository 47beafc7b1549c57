#pragma once

#include <memory>

#include "runtime/device.hpp"

/// Plain loops in double precision: the oracle that every other back end is compared with.
namespace lockstep::reference {

int64_t workspace_bytes(const Signature& signature);
Kernel prepare(const Signature& signature);
std::unique_ptr<Device> open_device();

}  // namespace lockstep::reference
