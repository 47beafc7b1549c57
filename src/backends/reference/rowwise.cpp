#include <algorithm>
#include <cmath>

#include "backends/reference/kernels.hpp"

namespace lockstep::reference {
namespace {

template <class Visit>
void for_each_element(const Tensor& tensor, Visit visit) {
  for (int64_t row = 0; row < tensor.rows; ++row) {
    for (int64_t column = 0; column < tensor.columns; ++column) visit(row, column);
  }
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

void run(const ops::Embedding& op, const Tensors& tensors) {
  const Tensor& table = tensors.inputs[1];
  const Tensor& rows = tensors.outputs[0];
  for_each_element(rows, [&](int64_t t, int64_t c) {
    const int64_t element = (tensors.inputs[0].index(t) - op.first_token) * rows.columns + c;
    rows.set(t, c, element >= 0 && element < table.columns ? table.at(0, element) : 0);
  });
}

void run(const ops::EmbeddingGrad& op, const Tensors& tensors) {
  const Tensor& d_rows = tensors.inputs[1];
  const Tensor& d_table = tensors.updates[0];
  for_each_element(d_rows, [&](int64_t t, int64_t c) {
    const int64_t token = tensors.inputs[0].index(t);
    const int64_t element = (token - op.first_token) * d_rows.columns + c;
    if (token != op.padding_token && element >= 0 && element < d_table.columns)
      d_table.add(0, element, d_rows.at(t, c));
  });
}

void run(const ops::Sum& op, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    double sum = 0;
    for (size_t i = 0; i < op.terms; ++i) sum += tensors.inputs[i].at(t, c);
    tensors.outputs[0].set(t, c, sum);
  });
}

void run(const ops::Dropout& op, const Tensors& tensors) {
  const Tensor& x = tensors.inputs[0];
  const bool by_key = tensors.inputs.size() == 3;
  const int64_t width = by_key ? x.shape[Dim::position] : x.columns;
  for_each_element(x, [&](int64_t t, int64_t c) {
    const int64_t index = by_key ? tensors.inputs[2].index(t / x.shape[Dim::seq] * width + c % width) : c;
    tensors.outputs[0].set(t, c, x.at(t, c) * op.rule.factor(tensors.inputs[1].noise(t), c / width, index));
  });
}

void run(const ops::Add& /*op*/, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    tensors.outputs[0].set(t, c, tensors.inputs[0].at(t, c) + tensors.inputs[1].at(t, c));
  });
}

void run(const ops::Accumulate& /*op*/, const Tensors& tensors) {
  if (const Tensor& sum = tensors.updates[0]; sum.dtype == DType::fixed64) {
    for (int64_t i = 0; i < sum.columns; ++i) sum.as<int64_t>()[i] += tensors.inputs[0].as<int64_t>()[i];
    return;
  }
  for_each_element(tensors.updates[0],
                   [&](int64_t t, int64_t c) { tensors.updates[0].add(t, c, tensors.inputs[0].at(t, c)); });
}

void run(const ops::Clear& /*op*/, const Tensors& tensors) {
  const Tensor& tensor = tensors.updates[0];
  std::fill_n(tensor.data, tensor.rows * tensor.columns * size_of(tensor.dtype), std::byte{0});
}

void run(const ops::RmsNorm& op, const Tensors& tensors) {
  if (op.adds) {
    for_each_element(tensors.outputs[2], [&](int64_t t, int64_t c) {
      tensors.outputs[2].set(t, c, tensors.inputs[0].at(t, c) + tensors.inputs[2].at(t, c));
    });
  }
  const Tensor& x = op.adds ? tensors.outputs[2] : tensors.inputs[0];
  for (int64_t t = 0; t < x.rows; ++t) {
    double squares = 0;
    for (int64_t c = 0; c < x.columns; ++c) squares += x.at(t, c) * x.at(t, c);
    const double inverse_rms = 1 / std::sqrt(squares / static_cast<double>(x.columns) + op.eps);
    tensors.outputs[1].set(t, 0, inverse_rms);
    for (int64_t c = 0; c < x.columns; ++c) {
      tensors.outputs[0].set(t, c, x.at(t, c) * inverse_rms * tensors.inputs[1].at(0, c));
    }
  }
}

void run(const ops::RmsNormGrad& op, const Tensors& tensors) {
  const Tensor& dy = tensors.inputs[0];
  const Tensor& weight = tensors.inputs[2];
  const Tensor& inverse_rms = tensors.inputs[3];
  const auto normalised = [&](int64_t t, int64_t c) {
    return tensors.inputs[1].at(t, c) * inverse_rms.at(t, 0);
  };
  // The weight's gradient comes first, because dx may overwrite dy.
  for (int64_t c = 0; c < dy.columns; ++c) {
    double sum = 0;
    for (int64_t t = 0; t < dy.rows; ++t) sum += dy.at(t, c) * normalised(t, c);
    tensors.outputs[1].set(0, c, sum);
  }
  for (int64_t t = 0; t < dy.rows; ++t) {
    double mean = 0;
    for (int64_t c = 0; c < dy.columns; ++c) mean += dy.at(t, c) * weight.at(0, c) * normalised(t, c);
    mean /= static_cast<double>(dy.columns);
    for (int64_t c = 0; c < dy.columns; ++c) {
      const double dx = (dy.at(t, c) * weight.at(0, c) - normalised(t, c) * mean) * inverse_rms.at(t, 0);
      tensors.outputs[0].set(t, c, op.adds ? dx + tensors.inputs[4].at(t, c) : dx);
    }
  }
}

void run(const ops::RotaryTable& op, const Tensors& tensors) {
  const Tensor& table = tensors.updates[0];
  const int64_t half = table.columns / 2;
  for_each_element(table, [&](int64_t position, int64_t c) {
    const double angle = static_cast<double>(position) * op.frequencies[static_cast<size_t>(c % half)];
    table.set(position, c, c < half ? std::cos(angle) : std::sin(angle));
  });
}

void run(const ops::Rotary& op, const Tensors& tensors) {
  const Tensor& x = tensors.inputs[0];
  const Tensor& table = tensors.inputs[2];
  const int64_t half = table.columns / 2;
  for_each_element(x, [&](int64_t t, int64_t c) {
    const int64_t pair = c % table.columns;
    if (pair >= half) return;
    const int64_t position = tensors.inputs[1].index(t);
    const double cos = table.at(position, pair);
    const double sin = table.at(position, half + pair) * (op.inverse ? -1 : 1);
    const double first = x.at(t, c);
    const double second = x.at(t, c + half);
    tensors.outputs[0].set(t, c, first * cos - second * sin);
    tensors.outputs[0].set(t, c + half, second * cos + first * sin);
  });
}

void run(const ops::GatedActivation& /*op*/, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    const double gate = tensors.inputs[0].at(t, c);
    tensors.outputs[0].set(t, c, gate * sigmoid(gate) * tensors.inputs[1].at(t, c));
  });
}

void run(const ops::GatedActivationGrad& /*op*/, const Tensors& tensors) {
  for_each_element(tensors.outputs[0], [&](int64_t t, int64_t c) {
    const double dy = tensors.inputs[0].at(t, c);
    const double gate = tensors.inputs[1].at(t, c);
    const double open = sigmoid(gate);
    tensors.outputs[0].set(t, c, dy * tensors.inputs[2].at(t, c) * open * (1 + gate * (1 - open)));
    tensors.outputs[1].set(t, c, dy * gate * open);
  });
}

}  // namespace lockstep::reference
