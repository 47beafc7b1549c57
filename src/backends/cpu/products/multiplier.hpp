#pragma once

#include <compare>

#include "backends/cpu/lookahead.hpp"
#include "backends/cpu/panels.hpp"
#include "backends/cpu/team.hpp"

namespace lockstep::cpu {

/// Of the product [rows, depth] * [depth, columns].
struct ProductShape {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  auto operator<=>(const ProductShape&) const = default;
};

/// How a multiplier wants its operands.
struct TileFormat {
  DType dtype;  ///< Of both factors. Sums are fp32.
  int64_t panel_width;
  /// Whether it is compiled for each shape, takes no strides and cannot add to its result.
  bool rigid;
  ProductShape cell;  ///< The largest product for one call.

  /// Whether it reads the left factor's rows two elements at a time, and can round a result to bf16 itself.
  bool takes_pairs() const { return dtype == DType::bf16 && !rigid; }
};

/// Multiplies tiles that fit in the caches, each on the thread that asks. It knows its operands' format, so
/// the same loops around it serve every processor.
class Multiplier {
 public:
  /// In a rigid format, a panel is padded with zeros to a multiple of this many rows.
  static constexpr int64_t rigid_panel_rows = 16;

  explicit Multiplier(const TileFormat& format) : format_(format) {}
  virtual ~Multiplier() = default;

  const TileFormat& format() const { return format_; }
  /// Must be told of each shape before the launch that multiplies it.
  virtual void expect(const ProductShape& shape) = 0;

  /// `a` itself if it can be multiplied as it is, or else a copy in `scratch`. Both factors may be made
  /// deeper by some `zeros`.
  Matrix left(const Matrix& a, Scratch& scratch, int64_t zeros = 0) const;
  /// `b` packed into `scratch`.
  Panels right(const Matrix& b, Scratch& scratch, int64_t zeros = 0) const;
  /// The same for a small dense tile that is in the cache, which may need no copy.
  Panels right_from_cache(const Matrix& b, Scratch& scratch) const;
  /// c = a * b, or c += a * b. `a` is rows of what left() gave, and `c` is fp32 unless the format rounds.
  void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch) const;
  /// Our own kernels meanwhile fetch some of `ahead`.
  void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
                Lookahead& ahead) const;

 private:
  virtual void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
                   Lookahead& ahead) const = 0;

  TileFormat format_;
};

/// Our own fp32 kernel, for the instruction set that Highway has chosen.
class VectorMultiplier final : public Multiplier {
 public:
  /// Packed, a cell takes 1 KiB for each column. Its width does not change a result's bits.
  static constexpr int64_t narrow_cell = 256;  ///< Half of the smallest second-level cache that is common.
  static constexpr int64_t wide_cell = 512;

  VectorMultiplier() : VectorMultiplier(narrow_cell) {}
  explicit VectorMultiplier(int64_t cell_columns);
  void expect(const ProductShape& /*shape*/) override {}

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
           Lookahead& ahead) const override;
};

/// Our own kernel for AVX-512's bf16 instructions.
class Bf16Multiplier final : public Multiplier {
 public:
  Bf16Multiplier();
  void expect(const ProductShape& /*shape*/) override {}

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch,
           Lookahead& ahead) const override;
};

}  // namespace lockstep::cpu
