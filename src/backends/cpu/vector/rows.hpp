#pragma once

#include "backends/cpu/matrix.hpp"

// Ops that take each token by itself, on some of the tokens. graph/ops/ says what each computes.

namespace lockstep::cpu::vector {

void add(const Matrix& a, const Matrix& b, const Matrix& sum);
void rms_norm(const Matrix& x, const Matrix& weight, float eps, const Matrix& y, const Matrix& inverse_rms);

struct NormGradRows {
  Matrix dy, x, weight, inverse_rms;
  Matrix residual;  ///< Added to dx, unless its data is null.
  Matrix dx;
  float* d_weight;  ///< Added to.
};
void rms_norm_grad(const NormGradRows& rows);

void rotary(const Matrix& x, const Matrix& positions, const Matrix& table, bool inverse, const Matrix& y);
void gated_activation(const Matrix& gate, const Matrix& up, const Matrix& y);
void gated_activation_grad(const Matrix& dy, const Matrix& gate, const Matrix& up, const Matrix& d_gate,
                           const Matrix& d_up);

/// Attention's results over some keys: `out` has the same width for each column of `log_sum_exp`.
struct Attended {
  Matrix out, log_sum_exp;
};
/// ops::MergeAttention. `both` may lie where `first` does.
void merge_attended(const Attended& first, const Attended& second, const Attended& both);

}  // namespace lockstep::cpu::vector
