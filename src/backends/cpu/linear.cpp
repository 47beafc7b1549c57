#include "backends/cpu/kernels.hpp"
#include "backends/cpu/products/tiled_product.hpp"
#include "backends/cpu/vector/copy.hpp"

namespace lockstep::cpu {
namespace {

int64_t joint_columns(std::span<const TensorLayout> adjacent) {
  int64_t columns = 0;
  for (const TensorLayout& layout : adjacent) columns += layout.columns();
  return columns;
}

/// The matrix of which `first` is the leading columns.
Matrix widened(const Matrix& first, int64_t columns) { return first.column_block({0, columns}); }

/// The matrix [out, in] that starts with the parameter, or gradient, `first`.
Matrix stacked(const Matrix& first, int64_t out, int64_t in) {
  return Matrix::dense(first.data, first.dtype, out, in);
}

}  // namespace

Kernel prepare(const ops::Linear& op, const Signature& signature, Resources& resources) {
  const TensorLayout& x = signature.operands.inputs[0];
  const int64_t in = x.columns();
  const int64_t out = joint_columns(signature.operands.outputs);
  const TiledProduct product(resources.team, resources.multipliers.for_layers(x.dtype), {x.rows(), out, in});
  return make_kernel(signature, resources.team, [=](const Launch& launch) {
    product.set(widened(launch.outputs[0], out), launch.inputs[0],
                stacked(launch.inputs[1], out, in).transposed(),
                op.biased ? widened(launch.inputs[1 + op.count], out) : Matrix{});
  });
}

Kernel prepare(const ops::LinearInputGrad& op, const Signature& signature, Resources& resources) {
  const TensorLayout& dx = signature.operands.outputs[0];
  const int64_t in = dx.columns();
  const int64_t out = joint_columns(std::span(signature.operands.inputs).first(op.count));
  const TiledProduct product(resources.team, resources.multipliers.for_layers(dx.dtype),
                             {dx.rows(), in, out});
  return make_kernel(signature, resources.team, [=](const Launch& launch) {
    product.set(launch.outputs[0], widened(launch.inputs[0], out), stacked(launch.inputs[op.count], out, in));
  });
}

Kernel prepare(const ops::LinearWeightGrad& op, const Signature& signature, Resources& resources) {
  const TensorLayout& x = signature.operands.inputs[0];
  const int64_t in = x.columns();
  const int64_t out = joint_columns(std::span(signature.operands.inputs).subspan(1));
  const TiledProduct product(resources.team, resources.multipliers.for_layers(x.dtype), {out, in, x.rows()});
  return make_kernel(signature, resources.team, [=](const Launch& launch) {
    const Matrix dy = widened(launch.inputs[1], out);
    product.add(stacked(launch.updates[0], out, in), dy.transposed(), launch.inputs[0]);
    if (!op.biased) return;
    constexpr int64_t task_columns = 128;
    launch.team->run(ceil_div(out, task_columns), [&](int64_t task, Scratch scratch) {
      const Range columns = piece_of({0, out}, task_columns, task);
      // Summed apart from the earlier micro-batches, beside which each token's term would be small.
      const Matrix sum = scratch.take_matrix(DType::fp32, 1, columns.size());
      std::fill_n(sum.at<float>(0), sum.columns, 0.F);
      vector::accumulate(dy.column_block(columns), sum.repeated(dy.rows));
      vector::accumulate(sum, launch.updates[op.count].column_block(columns));
    });
  });
}

}  // namespace lockstep::cpu
