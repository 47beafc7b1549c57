#include "backends/cpu/attention_tiles.hpp"

#include <algorithm>

#include "backends/cpu/attention_mask.hpp"
#include "backends/cpu/vector/copy.hpp"

namespace lockstep::cpu {

AttentionShape::AttentionShape(const Signature& signature) {
  const Shape& q = signature.operands.inputs[0].shape;
  const Shape& v = signature.operands.inputs[2].shape;
  batch = q[Dim::batch];
  queries = q[Dim::seq];
  keys = v.tokens().without(Dim::batch).elements();
  kv_heads = q[Dim::kv_heads];
  group = q[Dim::q_per_kv];
  key_width = q[Dim::head_dim];
  value_width = v[Dim::head_dim];
}

// Our own kernel is fastest on tiles that stay in the first-level cache. A rigid multiplier costs more for
// each call, and is compiled for each shape, so its tiles are larger and come in few sizes.
AttentionTiling::AttentionTiling(const Signature& signature, const TileFormat& format)
    : AttentionShape(signature),
      in_pairs(format.takes_pairs()),
      panel_width(format.panel_width),
      block_heads(group),
      tile_keys(format.rigid ? 256 : 96),
      key_grain(format.rigid ? 64 : 1) {
  // Half of a tile on the diagonal is masked, which matters where there are few others.
  const int64_t most_columns = (format.rigid ? 128 : 64) / (queries * group <= 128 ? 2 : 1);
  while (group % block_heads != 0 || block_heads * std::min<int64_t>(queries, 16) > most_columns)
    --block_heads;
  block_queries = std::min(queries, most_columns / block_heads);
  columns = round_up(block_heads * block_queries, format.panel_width / 2);
  LOCKSTEP_CHECK(!in_pairs || columns <= panel_width, "{} columns are more than a panel", columns);
  LOCKSTEP_CHECK(batch * tiles() * int64_t{sizeof(Range)} <= Team::common_bytes,
                 "{} keys are too many for one launch", batch * keys);
}

Panels AttentionTiling::take_pairs(int64_t count, Scratch& scratch) const {
  if (!in_pairs) return {};
  const Matrix panel = scratch.take_matrix(DType::fp32, ceil_div(count, 2), panel_width);
  return {panel.data, count, columns, panel_width, panel.rows * panel_width};
}

Matrix AttentionTiling::keys_of(const Matrix& tensor, int64_t head) const {
  return tensor.block(part_of({0, tensor.rows}, batch, head / kv_heads),
                      part_of({0, tensor.columns}, kv_heads, head % kv_heads));
}

Multiplier& flash_multiplier(DType dtype, Resources& resources) {
  Multipliers& all = resources.multipliers;
  return dtype == DType::bf16 && all.own_bf16 ? *all.own_bf16 : all.for_attention(dtype);
}

TileSpans::TileSpans(const AttentionTiling& tiling, const Launch& launch)
    : spans_(reinterpret_cast<Range*>(launch.team->common())), tiles_(tiling.tiles()) {
  const auto span_of = [&](int64_t key) {
    const int64_t place = *launch.inputs[4].at<int32_t>(key);
    return Range{place, place + 1};
  };
  for (int64_t tile = 0; tile < tiling.batch * tiles_; ++tile) {
    const int64_t first = tile / tiles_ * tiling.keys;
    const Range keys = piece_of({first, first + tiling.keys}, tiling.tile_keys, tile % tiles_);
    Range span = span_of(keys.begin);
    for (int64_t key = keys.begin + 1; key < keys.end; ++key) span = hull_of(span, span_of(key));
    spans_[tile] = span;
  }
}

QueryBlock::QueryBlock(const AttentionTiling& tiling, const ops::AttentionRule& rule, const Launch& launch,
                       int64_t head, int64_t index, Scratch& scratch)
    : tiling_(&tiling),
      rule_(&rule),
      head_(head),
      index_(index),
      entry_(head / tiling.kv_heads),
      first_seen_(scratch.take<int32_t>(tiling.columns)),
      places_(scratch.take<int32_t>(tiling.columns)) {
  key_places_ = launch.inputs[4].row_block({entry_ * tiling.keys, (entry_ + 1) * tiling.keys});
  tokens_ = tokens_of(index);
  first_head_ = first_head_of(index);

  const QueryMask mask{rule, launch.inputs[3], launch.inputs[5]};
  seen_by_any_ = mask.seen_by_any(tokens_);
  seen_by_all_ = mask.seen_by_all(tokens_);
  // The padding repeats the tokens, so it changes neither range.
  for (int64_t column = 0; column < tiling.columns; ++column) {
    const Range seen = mask.seen_by(tokens_.begin + column % tokens_.size());
    first_seen_[column] = static_cast<int32_t>(seen.begin);
    places_[column] = static_cast<int32_t>(seen.end - 1);
  }
  if (rule.drops()) gather_counters(launch.inputs.back(), scratch);
}

Range QueryBlock::tokens_of(int64_t index) const {
  return piece_of({entry_ * tiling_->queries, (entry_ + 1) * tiling_->queries}, tiling_->block_queries,
                  (tiling_->blocks() - 1 - index) / tiling_->subgroups());
}

int64_t QueryBlock::first_head_of(int64_t index) const {
  return head_ % tiling_->kv_heads * tiling_->group + index % tiling_->subgroups() * tiling_->block_heads;
}

void QueryBlock::gather_counters(const Matrix& noise, Scratch& scratch) {
  const int64_t columns = tiling_->columns;
  counters_ = {scratch.take<uint32_t>(columns), scratch.take<uint32_t>(columns),
               scratch.take<uint32_t>(columns)};
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t bits = *noise.at<int64_t>(tokens_.begin + column % tokens_.size());
    counters_.heads[column] =
        static_cast<uint32_t>(rule_->dropout.first_head + first_head_ + column / tokens_.size());
    counters_.low_noise[column] = static_cast<uint32_t>(bits);
    counters_.high_noise[column] = static_cast<uint32_t>(bits >> 32);
  }
}

Matrix QueryBlock::head_in(const Matrix& tensor, int64_t member) const {
  const int64_t width = tensor.columns / (tiling_->kv_heads * tiling_->group);
  return tensor.block(tokens_, piece_of({0, tensor.columns}, width, first_head_ + member));
}

Matrix QueryBlock::later_part(const Matrix& tensor, int64_t steps) const {
  const int64_t index = index_ + steps;
  if (index >= tiling_->blocks()) return {};
  const int64_t width = head_in(tensor, 0).columns;
  const int64_t first = first_head_of(index) * width;
  return tensor.block(tokens_of(index), {first, first + tiling_->block_heads * width});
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

void QueryBlock::scatter(const Matrix& by_column, const Matrix& tensor, Scratch scratch) const {
  // Transposing straight into rows that lie far apart is slower than this second copy.
  const Matrix gathered = scratch.take_matrix(DType::fp32, by_column.columns, by_column.rows);
  vector::copy(by_column.transposed(), gathered);
  for (int64_t member = 0; member < tiling_->block_heads; ++member) {
    vector::copy(gathered.row_block(rows_of(member)), head_in(tensor, member));
  }
}

QueryBlock::VisibleKeys QueryBlock::visible_keys(int64_t tile, int32_t* places) const {
  const Range keys = piece_of({0, tiling_->keys}, tiling_->tile_keys, tile);
  for (int64_t key = 0; key < keys.size(); ++key) places[key] = *key_places_.at<int32_t>(keys.begin + key);
  const auto is_seen = is_among(seen_by_any_);
  Range seen{0, keys.size()};
  while (!seen.empty() && !is_seen(places[seen.begin])) ++seen.begin;
  while (!seen.empty() && !is_seen(places[seen.end - 1])) --seen.end;
  if (seen.empty()) return {};
  const int64_t grain = tiling_->key_grain;
  seen = {seen.begin / grain * grain, std::min(round_up(seen.end, grain), keys.size())};

  const int32_t* first = places + seen.begin;
  const int32_t* last = places + seen.end;
  const int32_t* unmasked = std::find_if(first, last, is_among(seen_by_all_));
  return {{keys.begin + seen.begin, keys.begin + seen.end},
          first,
          {unmasked - first, std::find_if_not(unmasked, last, is_among(seen_by_all_)) - first}};
}

int64_t KeysAndValues::workspace_bytes(const AttentionShape& shape) {
  return shape.queries * shape.group > 128 ? round_up(shape.heads() * shape.head_bytes(), 64) : 0;
}

KeysAndValues::KeysAndValues(const AttentionTiling& tiling, const Launch& launch, DType dtype, Turned turned)
    : tiling_(&tiling), launch_(&launch), dtype_(dtype), turned_(turned) {
  if (workspace_bytes(tiling) == 0) return;
  constexpr int64_t task_keys = 32;  // It divides every size of tile.
  const int64_t pieces = ceil_div(tiling.keys, task_keys);
  launch.team->run(tiling.batch * pieces, [&](int64_t task, Scratch) {
    const Range keys = piece_of({0, tiling.keys}, task_keys, task % pieces);
    const Range heads = piece_of({0, tiling.heads()}, tiling.kv_heads, task / pieces);
    for (int64_t head = heads.begin; head < heads.end; ++head) {
      const Tile tile = gathered(head, keys);
      copy(head, keys, tile);
      if (tiling.in_pairs) vector::copy(turned_view(tile), tile.turned);
    }
  });
}

KeysAndValues::Tile KeysAndValues::tile(int64_t head, Range keys, Scratch& scratch) const {
  if (workspace_bytes(*tiling_) > 0) return gathered(head, keys);
  Tile tile{scratch.take_matrix(dtype_, keys.size(), tiling_->key_width),
            scratch.take_matrix(dtype_, keys.size(), tiling_->value_width)};
  copy(head, keys, tile);
  tile.turned = turned_view(tile);
  return tile;
}

KeysAndValues::Tile KeysAndValues::gathered(int64_t head, Range keys) const {
  std::byte* start = launch_->workspace + head * tiling_->head_bytes();
  const Matrix k = Matrix::dense(start, dtype_, tiling_->keys, tiling_->key_width);
  const Matrix v = Matrix::dense(k.address(k.rows), dtype_, tiling_->keys, tiling_->value_width);
  Tile tile{k.row_block(keys), v.row_block(keys)};
  tile.turned = turned_view(tile);
  if (!tiling_->in_pairs) return tile;
  // The copies of whole tiles follow v, each dense.
  const Range whole = piece_of({0, tiling_->keys}, tiling_->tile_keys, keys.begin / tiling_->tile_keys);
  const int64_t width = tile.turned.rows;
  tile.turned =
      Matrix::dense(v.address(v.rows) + whole.begin * width * v.element_bytes(), dtype_, width, whole.size())
          .column_block({keys.begin - whole.begin, keys.end - whole.begin});
  return tile;
}

void KeysAndValues::copy(int64_t head, Range keys, const Tile& to) const {
  vector::copy(tiling_->keys_of(launch_->inputs[1], head).row_block(keys), to.k);
  vector::copy(tiling_->keys_of(launch_->inputs[2], head).row_block(keys), to.v);
}

}  // namespace lockstep::cpu
