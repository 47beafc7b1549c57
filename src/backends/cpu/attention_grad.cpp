#include <algorithm>

#include "backends/cpu/attention_tiles.hpp"
#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/curves.hpp"

namespace lockstep::cpu {
namespace {

/// A head's blocks of queries are dealt out to this many tasks, each with fp32 sums of dk and dv of its own.
/// That costs memory and a pass over it, so it is done only where heads are few and queries many.
int64_t tasks_per_head(const AttentionShape& shape) {
  const int64_t worthwhile = std::clamp<int64_t>(shape.queries * shape.group / 1024, 1, 8);
  return std::min(worthwhile, ceil_div(32, shape.heads()));
}

class AttentionBackward {
 public:
  AttentionBackward(const ops::AttentionRule& rule, const Signature& signature, Multiplier& multiplier)
      : rule_(rule),
        tiling_(signature, multiplier.format()),
        tasks_per_head_(tasks_per_head(tiling_)),
        multiplier_(&multiplier) {
    tiling_.for_each_key_count([&](int64_t keys) {
      for (const int64_t width : {tiling_.key_width, tiling_.value_width}) {
        multiplier.expect({keys, tiling_.columns, width});
        multiplier.expect({keys, width, tiling_.columns});
      }
      multiplier.expect({tiling_.key_width, tiling_.columns, keys});
    });
  }

  void operator()(const Launch& launch) const {
    const KeysAndValues keys_and_values(tiling_, launch, multiplier_->format().dtype,
                                        KeysAndValues::Turned::k);
    const TileSpans spans(tiling_, launch);
    launch.team->run(tiling_.heads() * tasks_per_head_, [&](int64_t task, Scratch scratch) {
      const int64_t head = task / tasks_per_head_;
      const KeySums sums = sums_of(launch, task);
      std::fill_n(sums.dk.data, tiling_.head_bytes(), std::byte{0});
      for (int64_t block = task % tasks_per_head_; block < tiling_.blocks(); block += tasks_per_head_) {
        run_block(launch, keys_and_values, spans, head, block, sums, scratch);
      }
      if (tasks_per_head_ == 1) store_sums(launch, head, {0, tiling_.keys});
    });
    if (tasks_per_head_ == 1) return;
    constexpr int64_t task_keys = 128;
    const int64_t pieces = ceil_div(tiling_.keys, task_keys);
    launch.team->run(tiling_.heads() * pieces, [&](int64_t task, Scratch) {
      store_sums(launch, task / pieces, piece_of({0, tiling_.keys}, task_keys, task % pieces));
    });
  }

 private:
  struct KeySums {
    Matrix dk, dv;
  };

  KeySums sums_of(const Launch& launch, int64_t task) const {
    std::byte* start = launch.workspace + KeysAndValues::workspace_bytes(tiling_);
    const Matrix dk =
        Matrix::dense(start + task * tiling_.head_bytes(), DType::fp32, tiling_.keys, tiling_.key_width);
    return {dk, Matrix::dense(dk.address(dk.rows), DType::fp32, tiling_.keys, tiling_.value_width)};
  }

  void store_sums(const Launch& launch, int64_t head, Range keys) const {
    const KeySums total = sums_of(launch, head * tasks_per_head_);
    for (int64_t other = 1; other < tasks_per_head_; ++other) {
      const KeySums sums = sums_of(launch, head * tasks_per_head_ + other);
      vector::accumulate(sums.dk.row_block(keys), total.dk.row_block(keys));
      vector::accumulate(sums.dv.row_block(keys), total.dv.row_block(keys));
    }
    vector::copy(total.dk.row_block(keys), tiling_.keys_of(launch.outputs[1], head).row_block(keys));
    vector::copy(total.dv.row_block(keys), tiling_.keys_of(launch.outputs[2], head).row_block(keys));
  }

  /// A tile's probabilities and the gradients of its scores, as the multiplier takes them.
  vector::GradientFactors factors_of(const vector::ScoreTile& tile, const float* log_sum_exp,
                                     const float* expected, const Matrix& d_scores, Scratch& scratch) const {
    if (tiling_.in_pairs) {
      const vector::GradientFactors factors{scratch.take_matrix(DType::bf16, d_scores.rows, d_scores.columns),
                                            scratch.take_matrix(DType::bf16, d_scores.rows, d_scores.columns),
                                            tiling_.take_pairs(d_scores.rows, scratch)};
      vector::round_score_gradients(tile, log_sum_exp, expected, d_scores.at<float>(0), factors);
      return factors;
    }
    vector::score_gradients(tile, log_sum_exp, expected, d_scores.at<float>(0));
    const Matrix slopes = multiplier_->left(d_scores, scratch);
    return {multiplier_->left(tile.scores, scratch), slopes, multiplier_->right_from_cache(slopes, scratch)};
  }

  void run_block(const Launch& launch, const KeysAndValues& keys_and_values, const TileSpans& spans,
                 int64_t head, int64_t index, const KeySums& sums, Scratch scratch) const {
    const Multiplier& multiplier = *multiplier_;
    const DType dtype = multiplier.format().dtype;
    const QueryBlock block(tiling_, rule_, launch, head, index, scratch);
    const Matrix q = block.gather(launch.inputs[0], dtype, scratch);
    const Matrix d_out = block.gather(launch.inputs[8], dtype, scratch);
    const auto* log_sum_exp = block.gather(launch.inputs[7], DType::fp32, scratch).at<float>(0);
    auto* expected = scratch.take<float>(tiling_.columns);
    vector::dot_rows(block.gather(launch.inputs[6], dtype, scratch), d_out, expected);

    const Panels q_by_row = multiplier.right_from_cache(q, scratch);
    const Panels q_by_column = multiplier.right(q.transposed(), scratch);
    const Panels d_out_by_row = multiplier.right_from_cache(d_out, scratch);
    const Panels d_out_by_column = multiplier.right(d_out.transposed(), scratch);
    const Matrix dq = scratch.take_matrix(DType::fp32, tiling_.key_width, tiling_.columns);
    std::fill_n(dq.at<float>(0), dq.rows * dq.columns, 0.F);

    Lookahead ahead;
    for (const Matrix& gathered : {launch.inputs[0], launch.inputs[8], launch.inputs[6]})
      ahead.add(block.later_part(gathered, tasks_per_head_));
    block.for_each_tile(spans, scratch, [&](Range keys, const vector::ScoreTile& tile, Scratch spare) {
      const Matrix d_scores = spare.take_matrix(DType::fp32, keys.size(), tiling_.columns);
      const auto [k, v, turned_k] = keys_and_values.tile(head, keys, spare);
      const Matrix k_by_row = multiplier.left(k, spare);
      const Matrix v_by_row = multiplier.left(v, spare);
      multiplier.multiply(k_by_row, q_by_column, tile.scores, false, spare, ahead);
      vector::soft_cap(tile.cap, tile.scores);
      multiplier.multiply(v_by_row, d_out_by_column, d_scores, false, spare, ahead);

      const auto [probabilities, slopes, slopes_by_row] =
          factors_of(tile, log_sum_exp, expected, d_scores, spare);
      multiplier.multiply(probabilities, d_out_by_row, sums.dv.row_block(keys), true, spare, ahead);
      multiplier.multiply(slopes, q_by_row, sums.dk.row_block(keys), true, spare, ahead);
      const Matrix k_by_column = multiplier.left(turned_k, spare);
      multiplier.multiply(k_by_column, slopes_by_row, dq, true, spare, ahead);
    });
    block.scatter(dq, launch.outputs[0], scratch);
  }

  ops::AttentionRule rule_;
  AttentionTiling tiling_;
  int64_t tasks_per_head_;
  const Multiplier* multiplier_;
};

}  // namespace

int64_t workspace_for(const ops::AttentionGrad& /*op*/, const Signature& signature) {
  const AttentionShape shape(signature);
  return KeysAndValues::workspace_bytes(shape) + shape.heads() * tasks_per_head(shape) * shape.head_bytes();
}

Kernel prepare(const ops::AttentionGrad& op, const Signature& signature, Resources& resources) {
  Multiplier& multiplier = flash_multiplier(signature.operands.inputs[0].dtype, resources);
  return make_kernel(signature, resources.team, AttentionBackward(op.rule, signature, multiplier));
}

}  // namespace lockstep::cpu
