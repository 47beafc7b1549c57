#include "base/dtype.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace lockstep {
namespace {

float from_half(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | magnitude);
  const bool subnormal = (bits & 0x7c00U) == 0;
  const float value = subnormal ? static_cast<float>(bits & 0x3ffU) * 0x1p-24F
                                : std::bit_cast<float>(magnitude + ((127U - 15U) << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
}

template <class Stored, class Convert>
void widen_each(const std::byte* source, std::span<float> out, Convert convert) {
  for (size_t i = 0; i < out.size(); ++i) {
    Stored stored{};
    std::memcpy(&stored, source + i * sizeof stored, sizeof stored);
    out[i] = convert(stored);
  }
}

}  // namespace

int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::bf16:
    case DType::fp16: return 2;
    case DType::fp32:
    case DType::int32: return 4;
    case DType::fp64:
    case DType::int64:
    case DType::fixed64: return 8;
  }
  LOCKSTEP_UNREACHABLE("unknown dtype");
}

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::fp32: return "fp32";
    case DType::bf16: return "bf16";
    case DType::fp16: return "fp16";
    case DType::fp64: return "fp64";
    case DType::int32: return "int32";
    case DType::int64: return "int64";
    case DType::fixed64: return "fixed64";
  }
  LOCKSTEP_UNREACHABLE("unknown dtype");
}

void widen(DType dtype, const std::byte* source, std::span<float> out) {
  if (dtype == DType::fp32) {
    std::copy_n(source, out.size_bytes(), std::as_writable_bytes(out).data());
  } else if (dtype == DType::bf16) {
    widen_each<BFloat16>(source, out, [](BFloat16 value) { return static_cast<float>(value); });
  } else {
    LOCKSTEP_CHECK(dtype == DType::fp16, "cannot widen {} to fp32", name_of(dtype));
    widen_each<uint16_t>(source, out, from_half);
  }
}

void narrow(std::span<const float> values, DType dtype, std::byte* out) {
  if (dtype == DType::fp32) {
    std::ranges::copy(std::as_bytes(values), out);
    return;
  }
  LOCKSTEP_CHECK(dtype == DType::bf16, "cannot narrow fp32 to {}", name_of(dtype));
  for (size_t i = 0; i < values.size(); ++i) {
    const BFloat16 rounded(values[i]);
    std::memcpy(out + i * sizeof rounded, &rounded, sizeof rounded);
  }
}

}  // namespace lockstep
