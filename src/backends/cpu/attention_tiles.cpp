#include "backends/cpu/attention_tiles.hpp"

#include <algorithm>

#include "backends/cpu/vector/copy.hpp"

namespace lockstep::cpu {

AttentionShape::AttentionShape(const Signature& signature) {
  const Shape& q = signature.operands.inputs[0].shape;
  const Shape& v = signature.operands.inputs[2].shape;
  batch = q[Dim::batch];
  queries = q[Dim::seq];
  keys = v.tokens().without(Dim::batch).elements();
  kv_heads = q[Dim::kv_heads];
  group = q[Dim::group];
  key_width = q[Dim::head_dim];
  value_width = v[Dim::head_dim];
}

// Our own kernel is fastest on tiles that stay in the first-level cache. A rigid multiplier costs more for
// each call, and is compiled for each shape, so its tiles are larger and come in few sizes.
AttentionTiling::AttentionTiling(const Signature& signature, const TileFormat& format)
    : AttentionShape(signature),
      block_heads(group),
      tile_keys(format.rigid ? 256 : 96),
      key_grain(format.rigid ? 64 : 1) {
  // Half of a tile on the diagonal is masked, which matters where there are few others.
  const int64_t most_columns = (format.rigid ? 128 : 64) / (queries * group <= 128 ? 2 : 1);
  while (group % block_heads != 0 || block_heads * std::min<int64_t>(queries, 16) > most_columns)
    --block_heads;
  block_queries = std::min(queries, most_columns / block_heads);
  columns = round_up(block_heads * block_queries, format.panel_width / 2);
}

Matrix AttentionTiling::keys_of(const Matrix& tensor, int64_t head) const {
  return tensor.block(part_of({0, tensor.rows}, batch, head / kv_heads),
                      part_of({0, tensor.columns}, kv_heads, head % kv_heads));
}

QueryBlock::QueryBlock(const AttentionTiling& tiling, const Launch& launch, int64_t head, int64_t index,
                       Scratch& scratch)
    : tiling_(&tiling), positions_(scratch.take<int32_t>(tiling.columns)) {
  const int64_t entry = head / tiling.kv_heads;
  const int64_t subgroups = tiling.group / tiling.block_heads;
  key_positions_ = launch.inputs[4].row_block({entry * tiling.keys, (entry + 1) * tiling.keys});
  tokens_ = piece_of({entry * tiling.queries, (entry + 1) * tiling.queries}, tiling.block_queries,
                     (tiling.blocks() - 1 - index) / subgroups);
  first_head_ = head % tiling.kv_heads * tiling.group + index % subgroups * tiling.block_heads;

  // The padding repeats the positions, so it changes neither bound.
  for (int64_t column = 0; column < tiling.columns; ++column) {
    positions_[column] = column < tokens_.size() ? *launch.inputs[3].at<int32_t>(tokens_.begin + column)
                                                 : positions_[column - tokens_.size()];
  }
  const auto bounds = std::ranges::minmax(std::span(positions_, static_cast<size_t>(tokens_.size())));
  earliest_ = bounds.min;
  latest_ = bounds.max;
}

Matrix QueryBlock::head_in(const Matrix& tensor, int64_t member) const {
  const int64_t width = tensor.columns / (tiling_->kv_heads * tiling_->group);
  return tensor.block(tokens_, piece_of({0, tensor.columns}, width, first_head_ + member));
}

Range QueryBlock::rows_of(int64_t member) const {
  return {member * tokens_.size(), (member + 1) * tokens_.size()};
}

Matrix QueryBlock::gather(const Matrix& tensor, DType dtype, Scratch& scratch) const {
  const Matrix gathered = scratch.take_matrix(dtype, tiling_->columns, head_in(tensor, 0).columns);
  for (int64_t member = 0; member < tiling_->block_heads; ++member) {
    vector::copy(head_in(tensor, member), gathered.row_block(rows_of(member)));
  }
  std::fill(gathered.address(tiling_->block_heads * tokens_.size()), gathered.address(gathered.rows),
            std::byte{0});
  return gathered;
}

void QueryBlock::scatter(const Matrix& gathered, const Matrix& tensor) const {
  for (int64_t member = 0; member < tiling_->block_heads; ++member) {
    vector::copy(gathered.row_block(rows_of(member)), head_in(tensor, member));
  }
}

QueryBlock::VisibleKeys QueryBlock::visible_keys(int64_t tile, int32_t* positions) const {
  const Range keys = piece_of({0, tiling_->keys}, tiling_->tile_keys, tile);
  int64_t seen = 0;
  for (int64_t key = 0; key < keys.size(); ++key) {
    positions[key] = *key_positions_.at<int32_t>(keys.begin + key);
    if (positions[key] <= latest_) seen = key + 1;
  }
  const int64_t unmasked =
      std::find_if(positions, positions + seen, [&](int32_t position) { return position > earliest_; }) -
      positions;
  return {piece_of(keys, round_up(seen, tiling_->key_grain), 0), unmasked};
}

int64_t KeysAndValues::workspace_bytes(const AttentionShape& shape) {
  return shape.queries * shape.group > 128 ? round_up(shape.heads() * shape.head_bytes(), 64) : 0;
}

KeysAndValues::KeysAndValues(const AttentionTiling& tiling, const Launch& launch, DType dtype)
    : tiling_(&tiling), launch_(&launch), dtype_(dtype) {
  if (workspace_bytes(tiling) == 0) return;
  constexpr int64_t task_keys = 32;
  const int64_t pieces = ceil_div(tiling.keys, task_keys);
  launch.team->run(tiling.batch * pieces, [&](int64_t task, Scratch) {
    const Range keys = piece_of({0, tiling.keys}, task_keys, task % pieces);
    const Range heads = piece_of({0, tiling.heads()}, tiling.kv_heads, task / pieces);
    for (int64_t head = heads.begin; head < heads.end; ++head) copy(head, keys, gathered(head, keys));
  });
}

KeysAndValues::Tile KeysAndValues::tile(int64_t head, Range keys, Scratch& scratch) const {
  if (workspace_bytes(*tiling_) > 0) return gathered(head, keys);
  const Tile tile{scratch.take_matrix(dtype_, keys.size(), tiling_->key_width),
                  scratch.take_matrix(dtype_, keys.size(), tiling_->value_width)};
  copy(head, keys, tile);
  return tile;
}

KeysAndValues::Tile KeysAndValues::gathered(int64_t head, Range keys) const {
  std::byte* start = launch_->workspace + head * tiling_->head_bytes();
  const Matrix k = Matrix::dense(start, dtype_, tiling_->keys, tiling_->key_width);
  const Matrix v = Matrix::dense(k.address(k.rows), dtype_, tiling_->keys, tiling_->value_width);
  return {k.row_block(keys), v.row_block(keys)};
}

void KeysAndValues::copy(int64_t head, Range keys, const Tile& to) const {
  vector::copy(tiling_->keys_of(launch_->inputs[1], head).row_block(keys), to.k);
  vector::copy(tiling_->keys_of(launch_->inputs[2], head).row_block(keys), to.v);
}

}  // namespace lockstep::cpu
