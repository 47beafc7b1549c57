#pragma once

#include <memory>
#include <string>

#include "runtime/device.hpp"

/// The default back end: the host's cores, with vector instructions chosen at run time. No kernel's bits
/// depend on the number of threads.
namespace lockstep::cpu {

int64_t workspace_bytes(const Signature& signature);
/// Call it on the thread that will drive the device, which is one of the `threads`.
std::unique_ptr<Device> open_device(int threads);
/// What a device holds outside the arena, for each thread. Only the pages that kernels use become resident.
int64_t scratch_bytes_per_thread();

/// Without them bf16 operands are widened, and a product runs at the rate of fp32.
bool has_bf16_instructions();
/// One line: the vector instruction set in use and oneDNN's version.
std::string describe();

}  // namespace lockstep::cpu
