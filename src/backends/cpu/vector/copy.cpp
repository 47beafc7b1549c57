#include "backends/cpu/vector/copy.hpp"

#include "backends/cpu/vector/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/copy.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::vector::HWY_NAMESPACE {
namespace {

constexpr int64_t line_bytes = 64;

/// The processor's own prefetcher loses track of short rows that lie far apart.
HWY_INLINE void prefetch_coming_row(const Matrix& matrix, int64_t row) {
  constexpr int64_t rows_ahead = 8;
  if (row + rows_ahead >= matrix.rows) return;
  const int64_t bytes = std::min(matrix.columns * matrix.element_bytes(), 4 * line_bytes);
  for (int64_t offset = 0; offset < bytes; offset += line_bytes) {
    __builtin_prefetch(matrix.address(row + rows_ahead) + offset);
  }
}

template <class From, class To>
void copy_rows(const Matrix from, const Matrix to) {
  for (int64_t row = 0; row < from.rows; ++row) {
    prefetch_coming_row(from, row);
    const From* source = from.at<From>(row);
    To* target = to.at<To>(row);
    if constexpr (std::is_same_v<From, BFloat16> && std::is_same_v<To, BFloat16>) {
      std::memcpy(target, source, static_cast<size_t>(from.columns) * sizeof(To));
    } else {
      for_each_vector(from.columns, [&](auto at) HWY_ATTR { at.set(target, at.get(source)); });
    }
  }
}

/// Transposes a square of one vector's side, in registers.
template <class Tag, class From, class To>
HWY_INLINE void transpose_square(Tag tag, const From* from, int64_t from_stride, To* to, int64_t to_stride) {
  constexpr size_t side = hn::MaxLanes(Tag());
  std::array<hn::Vec<Tag>, side> rows;
#pragma GCC unroll 8
  for (size_t i = 0; i < side; ++i) rows[i] = load(tag, from + static_cast<int64_t>(i) * from_stride);
  transpose_blocks(tag, rows);
#pragma GCC unroll 8
  for (size_t i = 0; i < side; ++i) store(tag, rows[i], to + static_cast<int64_t>(i) * to_stride);
}

template <class From, class To>
void copy_elements(const Matrix& from, const Matrix& to) {
  for (int64_t row = 0; row < from.rows; ++row) {
    for (int64_t column = 0; column < from.columns; ++column) {
      if constexpr (std::is_same_v<From, To>) {
        std::memcpy(to.address(row, column), from.address(row, column), sizeof(To));
      } else {
        *to.at<To>(row, column) = To(static_cast<float>(*from.at<From>(row, column)));
      }
    }
  }
}

template <class From, class To>
void copy_transposed(const Matrix from, const Matrix to) {
  using Tag =
      std::conditional_t<sizeof(From) + sizeof(To) == 4, hn::CappedTag<uint16_t, 8>, hn::CappedTag<float, 4>>;
  constexpr auto side = static_cast<int64_t>(hn::MaxLanes(Tag()));
  const int64_t rows = from.rows / side * side;
  const int64_t columns = from.columns / side * side;
  // A band is a cache line of `to` wide, so each line is finished before a stride can evict it.
  constexpr auto band = line_bytes / int64_t{sizeof(To)};
  for (int64_t first = 0; first < columns; first += band) {
    const int64_t last = std::min(first + band, columns);
    for (int64_t row = 0; row < rows; row += side) {
      if (row % (line_bytes / int64_t{sizeof(From)}) == 0) {
        for (int64_t next = last; next < std::min(last + band, columns); ++next)
          __builtin_prefetch(from.at<From>(row, next));
      }
      for (int64_t column = first; column < last; column += side) {
        transpose_square(Tag(), from.at<From>(row, column), from.column_stride, to.at<To>(row, column),
                         to.row_stride);
      }
    }
  }
  copy_elements<From, To>(from.row_block({rows, from.rows}), to.row_block({rows, from.rows}));
  copy_elements<From, To>(from.block({0, rows}, {columns, from.columns}),
                          to.block({0, rows}, {columns, from.columns}));
}

void copy(const Matrix& from, const Matrix& to) {
  with_element(from.dtype, [&]<class From>() HWY_ATTR {
    with_element(to.dtype, [&]<class To>() HWY_ATTR {
      if (from.column_stride == 1) {
        copy_rows<From, To>(from, to);
      } else {
        copy_transposed<From, To>(from, to);
      }
    });
  });
}

void accumulate(const Matrix& term, const Matrix& sum) {
  with_element(term.dtype, [&]<class Element>() HWY_ATTR {
    with_element(sum.dtype, [&]<class Sum>() HWY_ATTR {
      for (int64_t row = 0; row < term.rows; ++row) {
        const auto* terms = term.at<Element>(row);
        auto* sums = sum.at<Sum>(row);
        for_each_vector(term.columns,
                        [&](auto at) HWY_ATTR { at.set(sums, hn::Add(at.get(sums), at.get(terms))); });
      }
    });
  });
}

/// In the upper halves of the words; the lower halves are garbage.
template <class Element>
HWY_INLINE auto bf16_bits(Floats values) {
  if constexpr (std::is_same_v<Element, BFloat16>) {
    return hn::BitCast(hn::RebindToUnsigned<FloatTag>(), values);
  } else {
    return round_to_bf16(floats, values);
  }
}

void interleave_rows(const Matrix& from, const Matrix& pairs) {
  const hn::RebindToUnsigned<FloatTag> words;
  with_element(from.dtype, [&]<class Element>() HWY_ATTR {
    for (int64_t row = 0; row < from.rows; row += 2) {
      prefetch_coming_row(from, row);
      prefetch_coming_row(from, row + 1);
      const bool paired = row + 1 < from.rows;
      const auto* even = from.at<Element>(row);
      const auto* odd = paired ? from.at<Element>(row + 1) : even;
      const auto kept = hn::Set(words, paired ? 0xffff0000U : 0);
      auto* target = pairs.at<float>(row / 2);
      for_each_vector(from.columns, [&](auto at) HWY_ATTR {
        const auto low = hn::ShiftRight<16>(bf16_bits<Element>(at.get(even)));
        at.set(target, hn::BitCast(floats, hn::Or(low, hn::And(bf16_bits<Element>(at.get(odd)), kept))));
      });
    }
  });
}

}  // namespace
}  // namespace lockstep::cpu::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu::vector {

HWY_EXPORT(copy);
HWY_EXPORT(accumulate);
HWY_EXPORT(interleave_rows);

void copy(const Matrix& from, const Matrix& to) { HWY_DYNAMIC_DISPATCH(copy)(from, to); }
void accumulate(const Matrix& term, const Matrix& sum) { HWY_DYNAMIC_DISPATCH(accumulate)(term, sum); }
void interleave_rows(const Matrix& from, const Matrix& pairs) {
  HWY_DYNAMIC_DISPATCH(interleave_rows)(from, pairs);
}

}  // namespace lockstep::cpu::vector
#endif
