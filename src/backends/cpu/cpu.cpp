#include "backends/cpu/cpu.hpp"

#include "backends/cpu/product_rate.hpp"
#include "backends/reference/reference.hpp"

namespace lockstep::cpu {

int64_t workspace_bytes(const Signature& signature) { return reference::workspace_bytes(signature); }
std::unique_ptr<Device> open_device(int /*threads*/) { return reference::open_device(); }
int64_t scratch_bytes_per_thread() { return int64_t{16} << 20; }
bool has_bf16_instructions() { return false; }
std::string describe() { return "reference kernels"; }
double peak_flops(DType /*dtype*/, int /*threads*/) { return 1e11; }
double product_rate(std::span<const Product> /*products*/, DType /*dtype*/, int /*threads*/) { return 1e11; }

}  // namespace lockstep::cpu
