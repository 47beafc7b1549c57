#pragma once

#include "backends/cpu/products/onednn.hpp"

namespace lockstep::cpu {

/// Which multiplier a device uses for what. Where oneDNN has none for bf16, operands are widened.
struct Multipliers {
  /// Without AVX-512, oneDNN cannot keep an operand packed. With bf16 instructions but no AMX, our kernels
  /// multiply as fast as it does, and save the copies that its rigid format needs.
  static Multipliers for_this_machine(int threads) {
    const auto if_native = [&](DType dtype) {
      return onednn_is_native(dtype) ? make_onednn_multiplier(dtype, threads) : nullptr;
    };
    if (!onednn_is_native(DType::bf16) || onednn_has_amx())
      return {if_native(DType::fp32), if_native(DType::bf16)};
    // These processors have 1 MiB of second-level cache. Wide cells halve the passes over the left factor,
    // but also the tasks, which many threads need.
    return {nullptr, if_native(DType::bf16), std::make_unique<Bf16Multiplier>(),
            VectorMultiplier(threads <= 4 ? VectorMultiplier::wide_cell : VectorMultiplier::narrow_cell)};
  }

  Multiplier& for_layers(DType dtype) {
    if (dtype == DType::bf16 && own_bf16) return *own_bf16;
    if (dtype == DType::bf16 && onednn_bf16) return *onednn_bf16;
    return onednn_fp32 ? *onednn_fp32 : own;
  }
  /// On tiles this small, only bf16 instructions repay the copies that a rigid format needs.
  Multiplier& for_attention(DType dtype) { return dtype == DType::bf16 && onednn_bf16 ? *onednn_bf16 : own; }

  std::unique_ptr<Multiplier> onednn_fp32{};
  std::unique_ptr<Multiplier> onednn_bf16{};
  std::unique_ptr<Multiplier> own_bf16{};
  VectorMultiplier own{};
};

}  // namespace lockstep::cpu
