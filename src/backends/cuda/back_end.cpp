#include "backends/gpu/back_end.hpp"

#include <cuda.h>
#include <fmt/ranges.h>

#include "backends/cuda/cudnn/cudnn.hpp"
#include "backends/cuda/device.hpp"
#include "backends/cuda/products/multiplier.hpp"
#include "backends/cuda/status.hpp"
#include "backends/cuda/transport/nccl_settings.hpp"
#include "base/error.hpp"

namespace lockstep::cuda {
namespace {

constexpr int oldest_architecture = 80;

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

int driver_version() {
  int number = 0;
  if (cuDriverGetVersion(&number) != CUDA_SUCCESS) fail("the NVIDIA driver does not give its version");
  return number;
}

gpu::Card describe_card(int index) {
  cudaDeviceProp facts{};
  LOCKSTEP_CALL(cudaGetDeviceProperties, &facts, index);
  const std::span id(reinterpret_cast<const uint8_t*>(facts.uuid.bytes), sizeof(facts.uuid.bytes));
  return {.index = index,
          .name = facts.name,
          .id = fmt::format("{:02x}", fmt::join(id, "")),
          .architecture = 10 * facts.major + facts.minor,
          .multiprocessors = facts.multiProcessorCount,
          .memory_bytes = static_cast<int64_t>(facts.totalGlobalMem)};
}

class CudaBackEnd final : public gpu::BackEnd {
 public:
  /// The module is loaded before the ranks' threads start.
  CudaBackEnd() { set_nccl_environment(); }

  std::vector<gpu::Card> cards() const override {
    // Any driver of a major version runs what that version's toolkits build.
    if (driver_version() / 1000 < CUDART_VERSION / 1000) {
      refuse(
          "the NVIDIA driver is too old: it supports CUDA {}, and this Lockstep was built with {}. Update "
          "the driver, or set train.device = \"cpu\".",
          cuda_version(driver_version()), cuda_version(CUDART_VERSION));
    }
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
      refuse(
          "no GPU can be used ({}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, or set train.device = "
          "\"cpu\".",
          cudaGetErrorString(status));
    }
    std::vector<gpu::Card> cards;
    for (int index = 0; index < count; ++index) {
      const gpu::Card& card = cards.emplace_back(describe_card(index));
      if (card.architecture >= oldest_architecture) continue;
      refuse(
          "GPU {} ({}) is sm_{}, and Lockstep needs sm_{} or later. Leave it out of CUDA_VISIBLE_DEVICES, or "
          "set train.device = \"cpu\".",
          index, card.name, card.architecture, oldest_architecture);
    }
    return cards;
  }

  int64_t free_bytes(const gpu::Card& card) const override {
    size_t free = 0;
    size_t total = 0;
    LOCKSTEP_CALL(cudaSetDevice, card.index);
    LOCKSTEP_CALL(cudaMemGetInfo, &free, &total);
    return static_cast<int64_t>(free);
  }

  std::string versions() const override {
    return fmt::format("CUDA {}, driver for {}, cuBLAS {}, {}, NCCL {}", cuda_version(CUDART_VERSION),
                       cuda_version(driver_version()), cublas_version(), cudnn::version(), nccl_version());
  }

  std::unique_ptr<Device> open_device(const gpu::Card& card) const override {
    return cuda::open_device(card);
  }
};

}  // namespace
}  // namespace lockstep::cuda

const lockstep::gpu::BackEnd* lockstep_gpu_back_end() {
  static const lockstep::cuda::CudaBackEnd back_end;
  return &back_end;
}
