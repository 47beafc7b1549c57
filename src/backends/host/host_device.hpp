#pragma once

#include <memory>

#include "runtime/device.hpp"

namespace lockstep {

/// What a back end on the host's processor supplies.
class KernelLibrary {
 public:
  virtual ~KernelLibrary() = default;
  /// Kernels run one at a time, on the thread that prepared them. Asked only for a Runner::kernel.
  virtual Kernel prepare(const Signature& signature) = 0;
};

/// A device in the host's memory. Its compute stream is the calling thread, and each other stream is a
/// thread that starts on first use.
std::unique_ptr<Device> make_host_device(std::unique_ptr<KernelLibrary> kernels);

}  // namespace lockstep
