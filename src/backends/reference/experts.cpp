#include "backends/reference/kernels.hpp"

namespace lockstep::reference {
namespace {

/// Where the elements of a weight [expert, part, out, in] are.
struct StackedMatrices {
  size_t parts;
  int64_t outs;
  int64_t ins;

  int64_t element(int64_t expert, size_t part, int64_t out, int64_t in) const {
    return ((expert * static_cast<int64_t>(parts) + static_cast<int64_t>(part)) * outs + out) * ins + in;
  }
};

}  // namespace

void run(const ops::GroupedLinear& op, const Tensors& tensors) {
  const Tensor& x = tensors.inputs[2];
  const StackedMatrices stack{op.parts, tensors.outputs[0].columns, x.columns};
  for (int64_t t = 0; t < x.rows; ++t) {
    const int64_t expert = tensors.inputs[0].index(t);
    for (size_t part = 0; part < op.parts; ++part) {
      for (int64_t out = 0; out < stack.outs; ++out) {
        double sum = 0;
        for (int64_t in = 0; in < stack.ins && expert >= 0; ++in)
          sum += x.at(t, in) * tensors.inputs[1].at(0, stack.element(expert, part, out, in));
        tensors.outputs[part].set(t, out, sum);
      }
    }
  }
}

void run(const ops::GroupedInputGrad& op, const Tensors& tensors) {
  const Tensor& dx = tensors.outputs[0];
  const StackedMatrices stack{op.parts, tensors.inputs[2].columns, dx.columns};
  for (int64_t t = 0; t < dx.rows; ++t) {
    const int64_t expert = tensors.inputs[0].index(t);
    for (int64_t in = 0; in < stack.ins; ++in) {
      double sum = 0;
      for (size_t part = 0; part < op.parts && expert >= 0; ++part) {
        for (int64_t out = 0; out < stack.outs; ++out) {
          sum += tensors.inputs[2 + part].at(t, out) *
                 tensors.inputs[1].at(0, stack.element(expert, part, out, in));
        }
      }
      dx.set(t, in, sum);
    }
  }
}

void run(const ops::GroupedWeightGrad& op, const Tensors& tensors) {
  const Tensor& experts = tensors.inputs[0];
  const Tensor& x = tensors.inputs[1];
  const StackedMatrices stack{op.parts, tensors.inputs[2].columns, x.columns};
  for (Range rows; rows.begin < x.rows && experts.index(rows.begin) >= 0; rows.begin = rows.end) {
    const int64_t expert = experts.index(rows.begin);
    while (rows.end < x.rows && experts.index(rows.end) == expert) ++rows.end;
    for (size_t part = 0; part < op.parts; ++part) {
      for (int64_t i = 0; i < stack.outs * stack.ins; ++i) {
        double sum = 0;
        for (int64_t t = rows.begin; t < rows.end; ++t)
          sum += tensors.inputs[2 + part].at(t, i / stack.ins) * x.at(t, i % stack.ins);
        tensors.updates[0].add(0, stack.element(expert, part, 0, i), sum);
      }
    }
  }
}

void run(const ops::RoundExperts& op, const Tensors& tensors) {
  const Tensor& experts = tensors.outputs[0];
  for (int64_t row = 0; row < experts.rows; ++row) experts.set(row, 0, -1);
  op.queues.serve(tensors.inputs[0].as<int64_t>(), op.member, tensors.inputs[1].as<ops::Rounds>()->round,
                  [&](const ops::Queues::Piece& piece) {
                    for (int64_t i = 0; i < piece.rows.size(); ++i)
                      experts.set(piece.place + i, 0, static_cast<double>(piece.expert % op.queues.experts));
                  });
}

void run(const ops::NextRound& op, const Tensors& tensors) {
  ops::Rounds& rounds = *tensors.updates[0].as<ops::Rounds>();
  rounds = {.more = 0, .round = rounds.round + 1};
  for (int64_t member = 0; member < op.queues.members; ++member) {
    op.queues.serve(tensors.inputs[0].as<int64_t>(), member, rounds.round,
                    [&](const ops::Queues::Piece&) { rounds.more = 1; });
  }
}

}  // namespace lockstep::reference
