#include "backends/cpu/vector/dropout.hpp"

#include "backends/cpu/kernels.hpp"

namespace lockstep::cpu {
namespace {

/// Drops some columns of one token's row, whose indices count up from `first_index`.
void drop_columns(const ops::DropoutRule& rule, const Launch& launch, int64_t token, int64_t head,
                  int64_t first_index, Range columns) {
  vector::drop_row(rule, *launch.inputs[1].at<int64_t>(token), head, first_index,
                   launch.inputs[0].row(token).column_block(columns),
                   launch.outputs[0].row(token).column_block(columns));
}

/// For tokens of one batch entry, whose keys have `places`. Each run of consecutive places is drawn at once.
void drop_probabilities(const ops::DropoutRule& rule, const Launch& launch, Range tokens,
                        const Matrix& places) {
  const auto place = [&](int64_t key) { return int64_t{*places.at<int32_t>(key)}; };
  for (Range keys; keys.end < places.rows;) {
    keys = {keys.end, keys.end + 1};
    while (keys.end < places.rows && place(keys.end) == place(keys.begin) + keys.size()) ++keys.end;
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      for (int64_t head = 0; head < launch.inputs[0].columns / places.rows; ++head) {
        drop_columns(rule, launch, token, head, place(keys.begin),
                     {head * places.rows + keys.begin, head * places.rows + keys.end});
      }
    }
  }
}

}  // namespace

Kernel prepare(const ops::Dropout& op, const Signature& signature, Resources& resources) {
  if (signature.operands.inputs.size() == 2) {
    return make_kernel(signature, resources.team, [op](const Launch& launch) {
      const Matrix& x = launch.inputs[0];
      launch.team->share(x.rows, x.columns, [&](Range tokens) {
        for (int64_t token = tokens.begin; token < tokens.end; ++token)
          drop_columns(op.rule, launch, token, 0, 0, {0, x.columns});
      });
    });
  }
  const Shape& p = signature.operands.inputs[0].shape;
  return make_kernel(
      signature, resources.team, [op, seq = p[Dim::seq], keys = p[Dim::position]](const Launch& launch) {
        launch.team->share(launch.inputs[0].rows, launch.inputs[0].columns, [&](Range tokens) {
          for (int64_t entry = tokens.begin / seq; entry * seq < tokens.end; ++entry) {
            drop_probabilities(op.rule, launch, intersect(tokens, {entry * seq, (entry + 1) * seq}),
                               launch.inputs[2].row_block({entry * keys, (entry + 1) * keys}));
          }
        });
      });
}

}  // namespace lockstep::cpu
