#pragma once

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/vector/dropout.hpp"
#include "backends/cpu/vector/softmax.hpp"

// How both passes of attention are cut into tiles.
//
// A tile of scores is [keys, queries]. The queries are then the packed factor, and are packed once for all
// keys; a softmax runs down the columns, a vector of queries at a time; and its result is, as it stands,
// the right factor of the next product.

namespace lockstep::cpu {

struct AttentionShape {
  explicit AttentionShape(const Signature& signature);
  /// The key-value heads of all batch entries.
  int64_t heads() const { return batch * kv_heads; }
  /// Of one head's keys and values, in fp32.
  int64_t head_bytes() const { return keys * (key_width + value_width) * int64_t{sizeof(float)}; }

  int64_t batch, queries, keys, kv_heads, group, key_width, value_width;
};

struct AttentionTiling : AttentionShape {
  AttentionTiling(const Signature& signature, const TileFormat& format);

  /// The blocks that have the same queries.
  int64_t subgroups() const { return group / block_heads; }
  /// For each key-value head.
  int64_t blocks() const { return subgroups() * ceil_div(queries, block_queries); }
  int64_t tiles() const { return ceil_div(keys, tile_keys); }
  /// Calls `visit(keys)` with every number of keys that a rigid multiplier can meet in a tile.
  template <class Visit>
  void for_each_key_count(Visit visit) const {
    for (int64_t count = key_grain; count <= std::min(keys, tile_keys); count += key_grain) visit(count);
    for (int64_t count = (keys - 1) % tile_keys + 1; count > 0; count -= key_grain) visit(count);
  }
  /// One head's columns of k, v or their gradients, for the keys of its batch entry.
  Matrix keys_of(const Matrix& tensor, int64_t head) const;

  /// Room for a tile of weights as the right factor, if the format is `in_pairs`. Else its data is null.
  Panels take_pairs(int64_t count, Scratch& scratch) const;

  /// Whether the multiplier takes bf16 tiles of any shape. A softmax then rounds and packs its own results.
  bool in_pairs;
  int64_t panel_width;
  int64_t block_heads;  ///< A block has the same queries of this many heads of a group, head after head.
  int64_t block_queries;
  int64_t columns;  ///< Of a tile: a block, and padding.
  int64_t tile_keys;
  int64_t key_grain;  ///< The masked keys at a tile's ends are left out, in multiples of this.
};

/// The multiplier for both passes, on operands of `dtype`.
Multiplier& flash_multiplier(DType dtype, Resources& resources);

/// The span of the places in each tile of keys, by which a block passes over a tile without reading it. They
/// lie in the team's common memory.
class TileSpans {
 public:
  TileSpans(const AttentionTiling& tiling, const Launch& launch);
  const Range* of_entry(int64_t entry) const { return spans_ + entry * tiles_; }

 private:
  Range* spans_;
  int64_t tiles_;
};

/// Some queries that share a key-value head. Its index counts from the last queries, which have the most
/// work.
class QueryBlock {
 public:
  QueryBlock(const AttentionTiling& tiling, const ops::AttentionRule& rule, const Launch& launch,
             int64_t head, int64_t index, Scratch& scratch);

  /// The block's part of a tensor with a row for each token and the same width for each query head, as
  /// [columns, width], padded with zeros.
  Matrix gather(const Matrix& tensor, DType dtype, Scratch& scratch) const;
  /// What the block `steps` after this one will gather, where it lies. It is empty past the head's last
  /// block.
  Matrix later_part(const Matrix& tensor, int64_t steps) const;
  /// From fp32 [width, columns].
  void scatter(const Matrix& by_column, const Matrix& tensor, Scratch scratch) const;

  /// Calls `visit(keys, tile, scratch)` for each run of keys of which some query sees some. The tile's
  /// scores are still to be computed.
  template <class Visit>
  void for_each_tile(const TileSpans& spans, Scratch scratch, Visit visit) const {
    auto* places = scratch.take<int32_t>(tiling_->tile_keys);
    const Matrix scores = scratch.take_matrix(DType::fp32, tiling_->tile_keys, tiling_->columns);
    const Matrix factors =
        rule_->drops() ? scratch.take_matrix(DType::fp32, scores.rows, scores.columns) : Matrix{};
    const Range* tile_spans = spans.of_entry(entry_);
    for (int64_t index = 0; index < tiling_->tiles(); ++index) {
      if (intersect(tile_spans[index], seen_by_any_).empty()) continue;
      const auto [keys, key_places, unmasked] = visible_keys(index, places);
      if (keys.empty()) continue;
      const Range rows{0, keys.size()};
      if (rule_->drops())
        vector::dropout_factors(rule_->dropout, counters_, key_places, factors.row_block(rows));
      visit(keys,
            vector::ScoreTile{scores.row_block(rows), rule_->scale, key_places, first_seen_, places_,
                              unmasked, factors.at<float>(0), rule_->cap / rule_->scale},
            scratch);
    }
  }

 private:
  struct VisibleKeys {
    Range keys;
    const int32_t* places = nullptr;
    Range unmasked;  ///< Counted from the first of `keys`.
  };
  VisibleKeys visible_keys(int64_t tile, int32_t* places) const;
  void gather_counters(const Matrix& noise, Scratch& scratch);
  Range tokens_of(int64_t index) const;
  int64_t first_head_of(int64_t index) const;
  Matrix head_in(const Matrix& tensor, int64_t member) const;
  Range rows_of(int64_t member) const;

  const AttentionTiling* tiling_;
  const ops::AttentionRule* rule_;
  int64_t head_;
  int64_t index_;
  int64_t entry_;
  Matrix key_places_;
  Range tokens_;
  int64_t first_head_;
  Range seen_by_any_;
  Range seen_by_all_;
  // For each column.
  int32_t* first_seen_;
  int32_t* places_;
  vector::QueryCounters counters_{};
};

/// Gives tiles of k and v, dense and in the multiplier's type. As columns of a wide matrix, a head's rows
/// often lie a page apart, which defeats both the caches and the prefetcher. So where many blocks will read
/// them, they are first gathered at the start of the workspace; otherwise each tile is copied when it is
/// needed.
class KeysAndValues {
 public:
  static int64_t workspace_bytes(const AttentionShape& shape);
  /// The input that a pass also multiplies transposed.
  enum class Turned : uint8_t { k, v };
  KeysAndValues(const AttentionTiling& tiling, const Launch& launch, DType dtype, Turned turned);

  struct Tile {
    Matrix k, v;
    Matrix turned{};  ///< In pairs, a gathered copy, for which bf16 leaves room. Else a view.
  };
  Tile tile(int64_t head, Range keys, Scratch& scratch) const;

 private:
  Tile gathered(int64_t head, Range keys) const;
  Matrix turned_view(const Tile& tile) const { return (turned_ == Turned::k ? tile.k : tile.v).transposed(); }
  void copy(int64_t head, Range keys, const Tile& to) const;

  const AttentionTiling* tiling_;
  const Launch* launch_;
  DType dtype_;
  Turned turned_;
};

}  // namespace lockstep::cpu
