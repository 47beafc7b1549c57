#include "backends/cpu/vector/pack.hpp"

#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/pack.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

void copy_across(const Matrix& from, const Matrix& to) { vector::copy(from, to); }

#else

/// Shuffles are cheap only within blocks of this size.
constexpr size_t block_bytes = 16;

/// A vector whose blocks come from places `stride` apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const hn::TFromD<Tag>* from, int64_t stride) {
  constexpr auto blocks = static_cast<int64_t>(hn::MaxLanes(Tag()) * sizeof(*from) / block_bytes);
  if constexpr (blocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + blocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Transposes a square in each block of the vectors.
template <class Bits>
HWY_INLINE void transpose_squares(const Bits* from, int64_t from_stride, Bits* to, int64_t to_stride) {
  const hn::ScalableTag<Bits> tag;
  constexpr size_t side = block_bytes / sizeof(Bits);

  std::array<hn::Vec<decltype(tag)>, side> rows;
#pragma GCC unroll 8
  for (size_t i = 0; i < side; ++i)
    rows[i] = load_blocks(tag, from + static_cast<int64_t>(i) * from_stride, int64_t{side} * from_stride);
  transpose_blocks(tag, rows);
#pragma GCC unroll 8
  for (size_t i = 0; i < side; ++i) hn::StoreU(rows[i], tag, to + static_cast<int64_t>(i) * to_stride);
}

template <class Bits>
void copy_bits_across(const Matrix from, const Matrix to) {
  constexpr auto side = static_cast<int64_t>(block_bytes / sizeof(Bits));
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<Bits>()));
  constexpr auto line = static_cast<int64_t>(64 / sizeof(Bits));
  if (from.rows < side || from.columns < width) {
    vector::copy(from, to);
    return;
  }
  // At the edges a step overlaps the one before it.
  for (int64_t band = 0; band < from.columns; band += width) {
    const int64_t column = std::min(band, from.columns - width);
    for (int64_t step = 0; step < from.rows; step += side) {
      const int64_t row = std::min(step, from.rows - side);
      if (step % line == 0) {
        for (int64_t next = band + width; next < std::min(band + 2 * width, from.columns); ++next)
          __builtin_prefetch(from.at<Bits>(row, next), 0, 2);
      }
      transpose_squares(from.at<Bits>(row, column), from.column_stride, to.at<Bits>(row, column),
                        to.row_stride);
    }
  }
}

void copy_across(const Matrix& from, const Matrix& to) {
  if (from.dtype != to.dtype) {
    vector::copy(from, to);
  } else if (from.dtype == DType::bf16) {
    copy_bits_across<uint16_t>(from, to);
  } else {
    copy_bits_across<uint32_t>(from, to);
  }
}

#endif

/// The processor's own prefetcher loses track of short rows that lie far apart.
constexpr int64_t rows_ahead = 12;

template <class Element>
void deal_rows_of(const Matrix from, const Panels panels) {
  constexpr int64_t per_word = std::is_same_v<Element, float> ? 1 : 2;
  const hn::RebindToUnsigned<FloatTag> words;
  const int64_t width = panels.row_stride;
  for (int64_t row = 0; row < from.rows; row += per_word) {
    const auto* source = from.at<Element>(row);
    const auto* coming = from.at<Element>(std::min(row + rows_ahead, from.rows - per_word));
    float* target = reinterpret_cast<float*>(panels.data) + row / per_word * width;
    for (int64_t first = 0; first < from.columns; first += width, target += panels.panel_stride) {
      for (int64_t i = 0; i < width; i += lanes, source += lanes, coming += lanes) {
        __builtin_prefetch(coming);
        auto bits = hn::BitCast(words, load(floats, source));
        if constexpr (per_word == 2) {
          __builtin_prefetch(coming + from.row_stride);
          bits = hn::Or(hn::ShiftRight<16>(bits), hn::BitCast(words, load(floats, source + from.row_stride)));
        }
        store(floats, hn::BitCast(floats, bits), target + i);
      }
    }
  }
}

void deal_rows(const Matrix& from, const Panels& panels) {
  with_element(from.dtype, [&]<class Element>() HWY_ATTR { deal_rows_of<Element>(from, panels); });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(copy_across);
HWY_EXPORT(deal_rows);

void copy_across(const Matrix& from, const Matrix& to) { HWY_DYNAMIC_DISPATCH(copy_across)(from, to); }
void deal_rows(const Matrix& from, const Panels& panels) { HWY_DYNAMIC_DISPATCH(deal_rows)(from, panels); }

}  // namespace lockstep::cpu::vector
#endif
