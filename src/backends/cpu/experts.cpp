#include "backends/cpu/kernels.hpp"
#include "backends/cpu/products/grouped_product.hpp"
#include "backends/reference/reference.hpp"

namespace lockstep::cpu {
namespace {

/// The sizes of a grouped op. Its parts are side by side, so they count as one matrix [out, in].
struct GroupedShape {
  GroupedShape(const TensorLayout& weight, const TensorLayout& x)
      : experts(weight.shape[Dim::expert]),
        rows(x.rows()),
        in(x.columns()),
        out(weight.shape.without(Dim::expert).elements() / in) {}

  /// Of the weight, or of its gradient.
  Matrix first_expert(const Matrix& weight) const {
    return Matrix::dense(weight.data, weight.dtype, out, in);
  }
  Matrix all_parts(const Matrix& first) const { return first.column_block({0, out}); }

  int64_t experts, rows, in, out;
};

}  // namespace

Kernel prepare(const ops::GroupedLinear& /*op*/, const Signature& signature, Resources& resources) {
  const TensorLayout& x = signature.operands.inputs[2];
  const GroupedShape shape(signature.operands.inputs[1], x);
  GroupedProduct product(resources.team, resources.multipliers.for_layers(x.dtype), shape.experts,
                         {shape.rows, shape.out, shape.in}, Varying::rows);
  return make_kernel(signature, resources.team, [=](const Launch& launch) mutable {
    product.set(launch.inputs[0], shape.all_parts(launch.outputs[0]), launch.inputs[2],
                shape.first_expert(launch.inputs[1]).transposed());
  });
}

Kernel prepare(const ops::GroupedInputGrad& /*op*/, const Signature& signature, Resources& resources) {
  const TensorLayout& dx = signature.operands.outputs[0];
  const GroupedShape shape(signature.operands.inputs[1], dx);
  GroupedProduct product(resources.team, resources.multipliers.for_layers(dx.dtype), shape.experts,
                         {shape.rows, shape.in, shape.out}, Varying::rows);
  return make_kernel(signature, resources.team, [=](const Launch& launch) mutable {
    product.set(launch.inputs[0], launch.outputs[0], shape.all_parts(launch.inputs[2]),
                shape.first_expert(launch.inputs[1]));
  });
}

Kernel prepare(const ops::GroupedWeightGrad& /*op*/, const Signature& signature, Resources& resources) {
  const TensorLayout& x = signature.operands.inputs[1];
  const GroupedShape shape(signature.operands.updates[0], x);
  GroupedProduct product(resources.team, resources.multipliers.for_layers(x.dtype), shape.experts,
                         {shape.out, shape.in, shape.rows}, Varying::depth);
  return make_kernel(signature, resources.team, [=](const Launch& launch) mutable {
    product.add(launch.inputs[0], shape.first_expert(launch.updates[0]),
                shape.all_parts(launch.inputs[2]).transposed(), launch.inputs[1]);
  });
}

// These two write a few integers, so the reference kernels are as good as any.

Kernel prepare(const ops::RoundExperts& /*op*/, const Signature& signature, Resources& /*resources*/) {
  return reference::prepare(signature);
}

Kernel prepare(const ops::NextRound& /*op*/, const Signature& signature, Resources& /*resources*/) {
  return reference::prepare(signature);
}

}  // namespace lockstep::cpu
