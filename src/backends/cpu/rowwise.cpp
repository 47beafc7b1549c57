#include <algorithm>
#include <array>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/curves.hpp"
#include "backends/cpu/vector/fixed.hpp"
#include "backends/cpu/vector/rows.hpp"

namespace lockstep::cpu {
namespace {

/// Calls `task(rows, columns)` on blocks that cover `matrix`, which may be one long row.
template <class Task>
void share_elements(Team& team, const Matrix& matrix, Task task) {
  if (matrix.rows == 1) {
    team.share(matrix.columns, 1, [&](Range columns) { task(Range{0, 1}, columns); });
  } else {
    team.share(matrix.rows, matrix.columns, [&](Range rows) { task(rows, Range{0, matrix.columns}); });
  }
}

/// One token's operands of ops::JoinKeys, with a row for each head.
struct JoinedHeads {
  JoinedHeads(const Matrix& keys, const Matrix& own_parts, int64_t shared_width) {
    const int64_t heads = (keys.columns - own_parts.columns) / shared_width;
    const Matrix joined = Matrix::dense(keys.data, keys.dtype, heads, keys.columns / heads);
    own = Matrix::dense(own_parts.data, keys.dtype, heads, own_parts.columns / heads);
    own_in_keys = joined.column_block({0, own.columns});
    shared_in_keys = joined.column_block({own.columns, joined.columns});
  }
  Matrix own, own_in_keys, shared_in_keys;
};

/// Of some columns of one row, through fp32 sums that stay in the first-level cache.
void sum_terms(std::span<const Matrix> terms, const Matrix& result, int64_t row, Range columns) {
  alignas(64) std::array<float, 2048> buffer;
  for (int64_t index = 0; index < ceil_div(columns.size(), std::ssize(buffer)); ++index) {
    const Range piece = piece_of(columns, std::ssize(buffer), index);
    const Matrix sums =
        Matrix::dense(reinterpret_cast<std::byte*>(buffer.data()), DType::fp32, 1, piece.size());
    std::fill_n(buffer.begin(), piece.size(), 0.F);
    for (const Matrix& term : terms) vector::accumulate(term.row(row).column_block(piece), sums);
    vector::copy(sums, result.row(row).column_block(piece));
  }
}

}  // namespace

void run(const ops::Embedding& op, const Launch& launch) {
  const Matrix& rows = launch.outputs[0];
  const Matrix table =
      Matrix::dense(launch.inputs[1].data, rows.dtype, launch.inputs[1].columns / rows.columns, rows.columns);
  launch.team->share(rows.rows, rows.columns, [&](Range tokens) {
    for (int64_t t = tokens.begin; t < tokens.end; ++t) {
      const int64_t row = *launch.inputs[0].at<int32_t>(t) - op.first_token;
      if (row >= 0 && row < table.rows) {
        vector::copy(table.row(row), rows.row(t));
      } else {
        std::fill(rows.address(t), rows.address(t, rows.columns), std::byte{0});
      }
    }
  });
}

// Each row of the table belongs to one task, which adds to it in the tokens' order.
void run(const ops::EmbeddingGrad& op, const Launch& launch) {
  const Matrix& d_rows = launch.inputs[1];
  const Matrix d_table = Matrix::dense(launch.updates[0].data, DType::fp32,
                                       launch.updates[0].columns / d_rows.columns, d_rows.columns);
  const int tasks = launch.team->threads();
  launch.team->run(tasks, [&](int64_t task, Scratch) {
    for (int64_t t = 0; t < d_rows.rows; ++t) {
      const int32_t token = *launch.inputs[0].at<int32_t>(t);
      const int64_t row = token - op.first_token;
      if (row >= 0 && row < d_table.rows && row % tasks == task && token != op.padding_token) {
        vector::accumulate(d_rows.row(t), d_table.row(row));
      }
    }
  });
}

void run(const ops::Add& /*op*/, const Launch& launch) {
  share_elements(*launch.team, launch.outputs[0], [&](Range rows, Range columns) {
    vector::add(launch.inputs[0].block(rows, columns), launch.inputs[1].block(rows, columns),
                launch.outputs[0].block(rows, columns));
  });
}

void run(const ops::Sum& op, const Launch& launch) {
  const auto terms = std::span(launch.inputs).first(op.terms);
  const Matrix& result = launch.outputs[0];
  share_elements(*launch.team, result, [&](Range rows, Range columns) {
    if (op.terms == 1 && terms[0].data != result.data) {
      vector::copy(terms[0].block(rows, columns), result.block(rows, columns));
    } else if (op.terms == 2 && terms[0].dtype == result.dtype && terms[1].dtype == result.dtype) {
      vector::add(terms[0].block(rows, columns), terms[1].block(rows, columns), result.block(rows, columns));
    } else {
      for (int64_t row = rows.begin; row < rows.end; ++row) sum_terms(terms, result, row, columns);
    }
  });
}

void run(const ops::Accumulate& /*op*/, const Launch& launch) {
  const Matrix& term = launch.inputs[0];
  const Matrix& sum = launch.updates[0];
  share_elements(*launch.team, sum, [&](Range rows, Range columns) {
    if (sum.dtype == DType::fixed64) {
      vector::accumulate_fixed(term.elements<int64_t>(columns), sum.at<int64_t>(0, columns.begin));
    } else {
      vector::accumulate(term.block(rows, columns), sum.block(rows, columns));
    }
  });
}

void run(const ops::Rotary& op, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::rotary(op, in[0].row_block(rows), in[1].row_block(rows), in[2],
                   launch.outputs[0].row_block(rows));
  });
}

void run(const ops::JoinKeys& /*op*/, const Launch& launch) {
  const Matrix& own = launch.inputs[0];
  const Matrix& shared = launch.inputs[1];
  const Matrix& keys = launch.outputs[0];
  launch.team->share(keys.rows, keys.columns, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const JoinedHeads heads(keys.row(row), own.row(row), shared.columns);
      vector::copy(heads.own, heads.own_in_keys);
      vector::copy(shared.row(row).repeated(heads.own.rows), heads.shared_in_keys);
    }
  });
}

void run(const ops::JoinKeysGrad& op, const Launch& launch) {
  const Matrix& d_keys = launch.inputs[0];
  constexpr int64_t task_rows = 16;
  launch.team->run(ceil_div(d_keys.rows, task_rows), [&](int64_t task, Scratch scratch) {
    const Matrix sum = scratch.take_matrix(DType::fp32, 1, op.shared_width);
    const Range rows = piece_of({0, d_keys.rows}, task_rows, task);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const JoinedHeads heads(d_keys.row(row), launch.outputs[0].row(row), op.shared_width);
      vector::copy(heads.own_in_keys, heads.own);
      std::fill_n(sum.at<float>(0), sum.columns, 0.F);
      vector::accumulate(heads.shared_in_keys, sum.repeated(heads.own.rows));
      vector::copy(sum, launch.outputs[1].row(row));
    }
  });
}

void run(const ops::Pointwise& op, const Launch& launch) {
  const Matrix& x = launch.inputs[0];
  launch.team->share(x.rows, x.columns, [&](Range rows) {
    vector::apply_curve(op.curve, x.row_block(rows), {}, launch.outputs[0].row_block(rows));
  });
}

void run(const ops::PointwiseGrad& op, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::curve_grad(op.curve,
                       {in[0].row_block(rows), in[1].row_block(rows), launch.outputs[0].row_block(rows)});
  });
}

void run(const ops::GatedActivation& op, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::apply_curve(op.curve, in[0].row_block(rows), in[1].row_block(rows),
                        launch.outputs[0].row_block(rows));
  });
}

void run(const ops::GatedActivationGrad& op, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::curve_grad(op.curve,
                       {in[0].row_block(rows), in[1].row_block(rows), launch.outputs[0].row_block(rows),
                        in[2].row_block(rows), launch.outputs[1].row_block(rows),
                        op.activates ? launch.outputs[2].row_block(rows) : Matrix{}});
  });
}

Kernel prepare(const ops::Clear& /*op*/, const Signature& signature, Resources& resources) {
  const int64_t bytes = signature.operands.updates[0].type().bytes();
  return [bytes, &team = resources.team](const Arguments& arguments) {
    team.share(bytes, 1, [&](Range part) {
      std::fill_n(arguments.updates[0] + part.begin, part.size(), std::byte{0});
    });
  };
}

Kernel prepare(const ops::CacheWrite& /*op*/, const Signature& signature, Resources& resources) {
  const int64_t seq = signature.operands.inputs[0].shape[Dim::seq];
  const int64_t positions = signature.operands.updates[0].shape[Dim::position];
  return make_kernel(signature, resources.team, [seq, positions](const Launch& launch) {
    const Matrix& x = launch.inputs[0];
    // An entry's tokens go in order, so that the last of two with one position wins.
    launch.team->share(x.rows / seq, seq * x.columns, [&](Range entries) {
      for (int64_t t = entries.begin * seq; t < entries.end * seq; ++t) {
        const int64_t row = t / seq * positions + *launch.inputs[1].at<int32_t>(t);
        std::copy_n(x.address(t), x.columns * x.element_bytes(), launch.updates[0].address(row));
      }
    });
  });
}

}  // namespace lockstep::cpu
