#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/kernels.hpp"

namespace lockstep::reference {
namespace {

/// Leaves token t's probabilities in the workspace.
double* probabilities_of(const Tensors& tensors, int64_t t) {
  const Tensor& logits = tensors.inputs[0];
  const double whole = log_sum_exp(logits.columns, [&](int64_t e) { return logits.at(t, e); });
  for (int64_t e = 0; e < logits.columns; ++e) tensors.workspace[e] = std::exp(logits.at(t, e) - whole);
  return tensors.workspace;
}

/// The weight of a token's choice: a softmax over the chosen, which cannot be 0 / 0 as their probabilities
/// can.
double weight_of(const Tensor& logits, const Tensor& choices, int64_t row) {
  const int64_t chosen = choices.shape[Dim::choice];
  const int64_t t = row / chosen;
  return std::exp(logits.at(t, choices.index(row)) - log_sum_exp(chosen, [&](int64_t c) {
                    return logits.at(t, choices.index(t * chosen + c));
                  }));
}

}  // namespace

void run(const ops::Route& op, const Tensors& tensors) {
  const Tensor& logits = tensors.inputs[0];
  const Tensor& choices = tensors.outputs[1];
  for (int64_t t = 0; t < logits.rows; ++t) {
    double* merits = probabilities_of(tensors, t);
    // Logits that are not numbers must still choose experts that exist, and each of them once.
    for (int64_t e = 0; e < logits.columns; ++e)
      merits[e] = std::isnan(merits[e]) ? 0 : merits[e] + tensors.inputs[1].at(0, e);
    for (int64_t row = t * op.chosen; row < (t + 1) * op.chosen; ++row) {
      double* best = std::max_element(merits, merits + logits.columns);
      choices.set(row, 0, static_cast<double>(best - merits));
      *best = -std::numeric_limits<double>::infinity();
    }
  }
  for (int64_t row = 0; row < choices.rows; ++row)
    tensors.outputs[0].set(row, 0, weight_of(logits, choices, row));
}

void run(const ops::RouteGrad& /*op*/, const Tensors& tensors) {
  const Tensor& logits = tensors.inputs[0];
  const Tensor& choices = tensors.inputs[1];
  const Tensor& d_weights = tensors.inputs[2];
  const int64_t chosen = choices.shape[Dim::choice];
  for (int64_t t = 0; t < logits.rows; ++t) {
    const double* probabilities = probabilities_of(tensors, t);
    double* d_logits = tensors.workspace + logits.columns;
    const auto slope = [&](int64_t e) {
      return tensors.inputs.size() == 4 ? tensors.inputs[3].at(t / logits.shape[Dim::seq], e) : 0;
    };
    double mean_slope = 0;
    for (int64_t e = 0; e < logits.columns; ++e) mean_slope += probabilities[e] * slope(e);
    for (int64_t e = 0; e < logits.columns; ++e) d_logits[e] = probabilities[e] * (slope(e) - mean_slope);

    double mean = 0;
    for (int64_t row = t * chosen; row < (t + 1) * chosen; ++row)
      mean += weight_of(logits, choices, row) * d_weights.at(row, 0);
    for (int64_t row = t * chosen; row < (t + 1) * chosen; ++row) {
      d_logits[choices.index(row)] += weight_of(logits, choices, row) * (d_weights.at(row, 0) - mean);
    }
    for (int64_t e = 0; e < logits.columns; ++e) tensors.outputs[0].set(t, e, d_logits[e]);
  }
}

void run(const ops::BalanceSlopes& op, const Tensors& tensors) {
  const Tensor& choices = tensors.inputs[0];
  const Tensor& slopes = tensors.outputs[0];
  for (int64_t entry = 0; entry < slopes.rows; ++entry) {
    const Range rows = part_of({0, choices.rows}, slopes.rows, entry);
    for (int64_t e = 0; e < op.candidates; ++e) {
      double times = 0;
      for (int64_t row = rows.begin; row < rows.end; ++row) times += choices.index(row) == e ? 1 : 0;
      slopes.set(entry, e, tensors.inputs[1].at(0, 0) * op.factor * times);
    }
  }
}

void run(const ops::CountChoices& /*op*/, const Tensors& tensors) {
  const Tensor& choices = tensors.inputs[0];
  for (int64_t row = 0; row < choices.rows; ++row) ++tensors.updates[0].as<int64_t>()[choices.index(row)];
}

void run(const ops::SortChoices& op, const Tensors& tensors) {
  const Tensor& choices = tensors.inputs[0];
  int64_t slot = 0;
  for (int64_t e = 0; e < op.candidates; ++e) {
    for (int64_t row = 0; row < choices.rows; ++row) {
      if (choices.index(row) != e) continue;
      tensors.outputs[0].set(row, 0, static_cast<double>(slot));
      tensors.outputs[1].set(slot++, 0, static_cast<double>(e));
    }
  }
}

void run(const ops::Spread& /*op*/, const Tensors& tensors) {
  const Tensor& x = tensors.inputs[0];
  const Tensor& slots = tensors.inputs[1];
  for (int64_t row = 0; row < slots.rows; ++row) {
    for (int64_t c = 0; c < x.columns; ++c)
      tensors.outputs[0].set(slots.index(row), c, x.at(row * x.rows / slots.rows, c));
  }
}

void run(const ops::Collect& /*op*/, const Tensors& tensors) {
  const auto& in = tensors.inputs;
  const Tensor& y = tensors.outputs[0];
  const int64_t chosen = in[1].rows / y.rows;
  for (int64_t t = 0; t < y.rows; ++t) {
    for (int64_t c = 0; c < y.columns; ++c) {
      double sum = 0;
      for (int64_t row = t * chosen; row < (t + 1) * chosen; ++row) {
        sum += in[0].at(in[1].index(row), c) * (in.size() == 3 ? in[2].at(row, 0) : 1);
      }
      y.set(t, c, sum);
    }
  }
}

void run(const ops::CollectGrad& /*op*/, const Tensors& tensors) {
  const auto& in = tensors.inputs;
  const Tensor& dy = in[3];
  for (int64_t row = 0; row < in[1].rows; ++row) {
    const int64_t t = row * dy.rows / in[1].rows;
    const int64_t slot = in[1].index(row);
    double d_weight = 0;
    for (int64_t c = 0; c < dy.columns; ++c) {
      d_weight += dy.at(t, c) * in[0].at(slot, c);
      tensors.outputs[0].set(slot, c, dy.at(t, c) * in[2].at(row, 0));
    }
    tensors.outputs[1].set(row, 0, d_weight);
  }
}

}  // namespace lockstep::reference
