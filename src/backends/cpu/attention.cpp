#include <cmath>
#include <limits>

#include "backends/cpu/attention_tiles.hpp"
#include "backends/cpu/vector/curves.hpp"
#include "backends/cpu/vector/rows.hpp"

namespace lockstep::cpu {
namespace {

void attend(const Launch& launch, const AttentionTiling& tiling, const KeysAndValues& keys_and_values,
            const TileSpans& spans, const Multiplier& multiplier, const ops::AttentionRule& rule,
            int64_t task, Scratch scratch) {
  const int64_t head = task / tiling.blocks();
  const DType dtype = multiplier.format().dtype;
  const QueryBlock block(tiling, rule, launch, head, task % tiling.blocks(), scratch);
  const Panels q = multiplier.right(block.gather(launch.inputs[0], dtype, scratch).transposed(), scratch);

  const Matrix out = scratch.take_matrix(DType::fp32, tiling.value_width, tiling.columns);
  const Matrix log_sum_exp = scratch.take_matrix(DType::fp32, 1, tiling.columns);
  auto* largest = log_sum_exp.at<float>(0);
  auto* total = scratch.take<float>(tiling.columns);
  std::fill_n(out.at<float>(0), out.rows * out.columns, 0.F);
  std::fill_n(largest, tiling.columns, -std::numeric_limits<float>::infinity());
  std::fill_n(total, tiling.columns, 0.F);

  Lookahead ahead;
  ahead.add(block.later_part(launch.inputs[0], 1));
  block.for_each_tile(spans, scratch, [&](Range keys, const vector::ScoreTile& tile, Scratch spare) {
    const auto [k, v, turned_v] = keys_and_values.tile(head, keys, spare);
    const Matrix k_by_row = multiplier.left(k, spare);
    multiplier.multiply(k_by_row, q, tile.scores, false, spare, ahead);
    vector::soft_cap(tile.cap, tile.scores);
    const Panels pairs = tiling.take_pairs(keys.size(), spare);
    vector::fold_scores(tile, largest, total, out, pairs);
    const Matrix v_by_column = multiplier.left(turned_v, spare);
    const Panels weights = tiling.in_pairs ? pairs : multiplier.right_from_cache(tile.scores, spare);
    multiplier.multiply(v_by_column, weights, out, true, spare, ahead);
  });

  vector::normalise_columns(out, total);
  block.scatter(out, launch.outputs[0], scratch);
  for (int64_t column = 0; column < tiling.columns; ++column) largest[column] += std::log(total[column]);
  block.scatter(log_sum_exp, launch.outputs[1], scratch);
}

}  // namespace

int64_t workspace_for(const ops::Attention& /*op*/, const Signature& signature) {
  return KeysAndValues::workspace_bytes(AttentionShape(signature));
}

Kernel prepare(const ops::Attention& op, const Signature& signature, Resources& resources) {
  LOCKSTEP_CHECK(op.rule.scale > 0, "the largest score must stay the largest when scaled by {}",
                 op.rule.scale);
  Multiplier& multiplier = flash_multiplier(signature.operands.inputs[0].dtype, resources);
  const AttentionTiling tiling(signature, multiplier.format());
  tiling.for_each_key_count([&](int64_t keys) {
    multiplier.expect({keys, tiling.columns, tiling.key_width});
    multiplier.expect({tiling.value_width, tiling.columns, keys});
  });
  return make_kernel(signature, resources.team, [op, tiling, &multiplier](const Launch& launch) {
    const KeysAndValues keys_and_values(tiling, launch, multiplier.format().dtype, KeysAndValues::Turned::v);
    const TileSpans spans(tiling, launch);
    launch.team->run(tiling.heads() * tiling.blocks(), [&](int64_t task, Scratch scratch) {
      attend(launch, tiling, keys_and_values, spans, multiplier, op.rule, task, scratch);
    });
  });
}

void run(const ops::MergeAttention& /*op*/, const Launch& launch) {
  const auto& in = launch.inputs;
  launch.team->share(in[0].rows, in[0].columns, [&](Range rows) {
    vector::merge_attended({in[0].row_block(rows), in[1].row_block(rows)},
                           {in[2].row_block(rows), in[3].row_block(rows)},
                           {launch.outputs[0].row_block(rows), launch.outputs[1].row_block(rows)});
  });
}

}  // namespace lockstep::cpu
