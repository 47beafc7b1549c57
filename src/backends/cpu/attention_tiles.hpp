#pragma once

#include "backends/cpu/kernels.hpp"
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

  /// For each key-value head.
  int64_t blocks() const { return group / block_heads * ceil_div(queries, block_queries); }
  /// Calls `visit(keys)` with every number of keys that a rigid multiplier can meet in a tile.
  template <class Visit>
  void for_each_key_count(Visit visit) const {
    for (int64_t count = key_grain; count <= std::min(keys, tile_keys); count += key_grain) visit(count);
    visit((keys - 1) % tile_keys + 1);
  }
  /// One head's columns of k, v or their gradients, for the keys of its batch entry.
  Matrix keys_of(const Matrix& tensor, int64_t head) const;

  int64_t block_heads;  ///< A block has the same queries of this many heads of a group, head after head.
  int64_t block_queries;
  int64_t columns;  ///< Of a tile: a block, and padding.
  int64_t tile_keys;
  int64_t key_grain;  ///< The masked keys at a tile's end are left out, in multiples of this.
};

/// Some queries that share a key-value head. Its index counts from the last queries, which have the most
/// work.
class QueryBlock {
 public:
  QueryBlock(const AttentionTiling& tiling, const Launch& launch, int64_t head, int64_t index,
             Scratch& scratch);

  /// The block's part of a tensor with a row for each token and the same width for each query head, as
  /// [columns, width], padded with zeros.
  Matrix gather(const Matrix& tensor, DType dtype, Scratch& scratch) const;
  void scatter(const Matrix& gathered, const Matrix& tensor) const;

  /// Calls `visit(keys, tile, scratch)` for each run of keys of which some query sees some. The tile's
  /// scores are still to be computed.
  template <class Visit>
  void for_each_tile(float scale, Scratch scratch, Visit visit) const {
    auto* positions = scratch.take<int32_t>(tiling_->tile_keys);
    const Matrix scores = scratch.take_matrix(DType::fp32, tiling_->tile_keys, tiling_->columns);
    for (int64_t index = 0; index < ceil_div(tiling_->keys, tiling_->tile_keys); ++index) {
      const auto [keys, unmasked] = visible_keys(index, positions);
      if (keys.empty()) continue;
      visit(keys,
            vector::ScoreTile{scores.row_block({0, keys.size()}), scale, positions, positions_, unmasked},
            scratch);
    }
  }

 private:
  struct VisibleKeys {
    Range keys;
    int64_t unmasked;
  };
  VisibleKeys visible_keys(int64_t tile, int32_t* positions) const;
  Matrix head_in(const Matrix& tensor, int64_t member) const;
  Range rows_of(int64_t member) const;

  const AttentionTiling* tiling_;
  Matrix key_positions_;
  Range tokens_;
  int64_t first_head_;
  int32_t* positions_;  ///< For each column.
  int32_t earliest_;
  int32_t latest_;
};

/// Gives tiles of k and v, dense and in the multiplier's type. As columns of a wide matrix, a head's rows
/// often lie a page apart, which defeats both the caches and the prefetcher. So where many blocks will read
/// them, they are first gathered at the start of the workspace; otherwise each tile is copied when it is
/// needed.
class KeysAndValues {
 public:
  static int64_t workspace_bytes(const AttentionShape& shape);
  KeysAndValues(const AttentionTiling& tiling, const Launch& launch, DType dtype);

  struct Tile {
    Matrix k, v;
  };
  Tile tile(int64_t head, Range keys, Scratch& scratch) const;

 private:
  Tile gathered(int64_t head, Range keys) const;
  void copy(int64_t head, Range keys, const Tile& to) const;

  const AttentionTiling* tiling_;
  const Launch* launch_;
  DType dtype_;
};

}  // namespace lockstep::cpu
