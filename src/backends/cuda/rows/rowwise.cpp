#include "backends/cuda/kernels/curves.hpp"
#include "backends/cuda/kernels/digest.hpp"
#include "backends/cuda/kernels/dropout.hpp"
#include "backends/cuda/kernels/embedding.hpp"
#include "backends/cuda/kernels/exact.hpp"
#include "backends/cuda/kernels/latent_keys.hpp"
#include "backends/cuda/kernels/rotary.hpp"
#include "backends/cuda/kernels/sum.hpp"
#include "backends/cuda/rows/rows.hpp"

namespace lockstep::cuda {
namespace {

/// A table has no token dimensions, so it arrives as one long row.
Lookup lookup_of(const Matrix& tokens, const Matrix& rows, const Matrix& table) {
  return {tokens, rows, Matrix::dense(table.data, table.dtype, table.columns / rows.columns, rows.columns)};
}

}  // namespace

void run(const ops::Embedding& op, const Launch& launch) {
  look_up(op, lookup_of(launch.inputs[0], launch.outputs[0], launch.inputs[1]), launch.stream);
}

void run(const ops::EmbeddingGrad& op, const Launch& launch) {
  look_up_grad(op, lookup_of(launch.inputs[0], launch.inputs[1], launch.updates[0]),
               reinterpret_cast<uint64_t*>(launch.workspace), launch.stream);
}

void run(const ops::Add& /*op*/, const Launch& launch) {
  sum_terms(launch.inputs, launch.outputs[0], launch.stream);
}

void run(const ops::Sum& op, const Launch& launch) {
  const Matrix& result = launch.outputs[0];
  if (op.terms == 1 && launch.inputs[0].data == result.data) return;
  const Matrix so_far = Matrix::dense(launch.workspace, DType::fp32, result.rows, result.columns);
  std::array<Matrix, gpu::terms_at_once> terms;
  size_t count = 0;
  for (const Matrix& term : std::span(launch.inputs).first(op.terms)) {
    if (count == terms.size()) {
      sum_terms(terms, so_far, launch.stream);
      terms[0] = so_far;
      count = 1;
    }
    terms[count++] = term;
  }
  sum_terms(std::span(terms).first(count), result, launch.stream);
}

void run(const ops::Accumulate& /*op*/, const Launch& launch) {
  const Matrix& sum = launch.updates[0];
  if (sum.dtype == DType::fixed64) {
    accumulate_fixed(launch.inputs[0], sum, launch.stream);
  } else {
    sum_terms(std::array{sum, launch.inputs[0]}, sum, launch.stream);
  }
}

void run(const ops::Clear& /*op*/, const Launch& launch) {
  const Matrix& x = launch.updates[0];
  const auto bytes = static_cast<size_t>(x.rows * x.columns * x.element_bytes());
  if (bytes > 0) LOCKSTEP_CALL(cudaMemsetAsync, x.data, 0, bytes, launch.stream);
}

void run(const ops::Pointwise& op, const Launch& launch) {
  apply_curve(op.curve, {launch.inputs[0], launch.outputs[0]}, launch.stream);
}

void run(const ops::PointwiseGrad& op, const Launch& launch) {
  apply_curve_grad(op.curve, {launch.inputs[0], launch.inputs[1], launch.outputs[0]}, launch.stream);
}

void run(const ops::GatedActivation& op, const Launch& launch) {
  apply_curve(op.curve, {launch.inputs[0], launch.outputs[0], launch.inputs[1]}, launch.stream);
}

void run(const ops::GatedActivationGrad& op, const Launch& launch) {
  const auto& in = launch.inputs;
  const auto& out = launch.outputs;
  apply_curve_grad(op.curve, {in[0], in[1], out[0], in[2], out[1], op.activates ? out[2] : Matrix{}},
                   launch.stream);
}

void run(const ops::RotaryTable& op, const Launch& launch) {
  fill_rotary_table(op, launch.updates[0], launch.stream);
}

void run(const ops::Rotary& op, const Launch& launch) {
  turn_heads(op, {launch.inputs[0], launch.inputs[1], launch.inputs[2], launch.outputs[0]}, launch.stream);
}

void run(const ops::JoinKeys& /*op*/, const Launch& launch) {
  join_keys({launch.inputs[0], launch.inputs[1], launch.outputs[0]}, launch.stream);
}

void run(const ops::JoinKeysGrad& /*op*/, const Launch& launch) {
  join_keys_grad({launch.outputs[0], launch.outputs[1], launch.inputs[0]}, launch.stream);
}

void run(const ops::Digest& /*op*/, const Launch& launch) {
  extend_digest(launch.inputs[0], launch.inputs.size() > 1 ? launch.inputs[1] : Matrix{},
                launch.updates[0].at<uint64_t>(0), launch.stream);
}

Kernel prepare(const ops::Dropout& op, const Signature& signature, Resources& resources) {
  return make_kernel(
      signature, resources, [op, shape = signature.operands.inputs[0].shape](const Launch& launch) {
        const auto& in = launch.inputs;
        DropoutRows rows{in[0], in[1], launch.outputs[0], in[0].columns};
        if (in.size() == 3)
          rows = {in[0], in[1], launch.outputs[0], shape[Dim::position], in[2], shape[Dim::seq]};
        drop_out(op.rule, rows, launch.stream);
      });
}

}  // namespace lockstep::cuda
