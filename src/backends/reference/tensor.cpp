#include "backends/reference/tensor.hpp"

#include "base/error.hpp"

namespace lockstep::reference {

Tensor::Tensor(const TensorLayout& layout)
    : dtype(layout.dtype),
      shape(layout.shape),
      rows(layout.rows()),
      columns(layout.columns()),
      row_stride(layout.row_stride) {}

void Tensor::set(int64_t row, int64_t column, double value) const {
  const int64_t index = row * row_stride + column;
  switch (dtype) {
    case DType::fp32: as<float>()[index] = static_cast<float>(value); break;
    case DType::bf16: as<BFloat16>()[index] = BFloat16(static_cast<float>(value)); break;
    case DType::fp64: as<double>()[index] = value; break;
    case DType::int32: as<int32_t>()[index] = static_cast<int32_t>(value); break;
    default: LOCKSTEP_UNREACHABLE("no kernel writes {}", name_of(dtype));
  }
}

Tensors::Tensors(const Signature& signature)
    : Operands(signature.operands.map([](const TensorLayout& layout) { return Tensor(layout); })) {}

void Tensors::bind(const Arguments& arguments) {
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].data = arguments.inputs[i];
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].data = arguments.outputs[i];
  for (size_t i = 0; i < updates.size(); ++i) updates[i].data = arguments.updates[i];
  workspace = reinterpret_cast<double*>(arguments.workspace);
}

}  // namespace lockstep::reference
