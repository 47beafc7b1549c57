#include <algorithm>
#include <array>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/vector/copy.hpp"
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

/// Each of these chunks of the tokens sums the gradient of a norm's weight by itself.
int64_t norm_chunks(int64_t tokens) { return std::clamp<int64_t>(tokens / 32, 1, 128); }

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

void run(const ops::RmsNorm& op, const Launch& launch) {
  const Matrix& x = launch.inputs[0];
  // Few enough rows that their sums are still in the first-level cache when they are normalised.
  const int64_t step = ceil_div(2048, x.columns);
  launch.team->share(x.rows, x.columns, [&](Range tokens) {
    for (int64_t piece = 0; piece < ceil_div(tokens.size(), step); ++piece) {
      const Range rows = piece_of(tokens, step, piece);
      const Matrix normalised = (op.adds ? launch.outputs[2] : x).row_block(rows);
      if (op.adds) vector::add(x.row_block(rows), launch.inputs[2].row_block(rows), normalised);
      vector::rms_norm(normalised, launch.inputs[1], op.eps, launch.outputs[0].row_block(rows),
                       launch.outputs[1].row_block(rows));
    }
  });
}

int64_t workspace_for(const ops::RmsNormGrad& /*op*/, const Signature& signature) {
  const TensorLayout& dy = signature.operands.inputs[0];
  return norm_chunks(dy.rows()) * dy.columns() * size_of(DType::fp32);
}

void run(const ops::RmsNormGrad& op, const Launch& launch) {
  const auto& in = launch.inputs;
  const Matrix sums = Matrix::dense(launch.workspace, DType::fp32, norm_chunks(in[0].rows), in[0].columns);
  launch.team->run(sums.rows, [&](int64_t chunk, Scratch) {
    const Range rows = part_of({0, in[0].rows}, sums.rows, chunk);
    std::fill_n(sums.at<float>(chunk), sums.columns, 0.F);
    vector::rms_norm_grad({in[0].row_block(rows), in[1].row_block(rows), in[2], in[3].row_block(rows),
                           op.adds ? in[4].row_block(rows) : Matrix{}, launch.outputs[0].row_block(rows),
                           sums.at<float>(chunk)});
  });
  launch.team->share(sums.columns, sums.rows, [&](Range columns) {
    const Matrix d_weight = launch.outputs[1].column_block(columns);
    std::fill_n(d_weight.at<float>(0), d_weight.columns, 0.F);
    vector::accumulate(sums.column_block(columns), d_weight.repeated(sums.rows));
  });
}

void run(const ops::Rotary& op, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::rotary(in[0].row_block(rows), in[1].row_block(rows), in[2], op.inverse,
                   launch.outputs[0].row_block(rows));
  });
}

void run(const ops::GatedActivation& /*op*/, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::gated_activation(in[0].row_block(rows), in[1].row_block(rows), launch.outputs[0].row_block(rows));
  });
}

void run(const ops::GatedActivationGrad& /*op*/, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::gated_activation_grad(in[0].row_block(rows), in[1].row_block(rows), in[2].row_block(rows),
                                  launch.outputs[0].row_block(rows), launch.outputs[1].row_block(rows));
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
