#include <gmock/gmock.h>

#include "backends/cpu/products/multipliers.hpp"
#include "backends/cpu/vector/copy.hpp"

namespace lockstep::cpu::testing {
namespace {

Matrix filled_with(float value, DType dtype, int64_t rows, int64_t columns, Scratch& scratch) {
  const Matrix row = scratch.take_matrix(DType::fp32, 1, columns);
  std::fill_n(row.at<float>(0), columns, value);
  const Matrix matrix = scratch.take_matrix(dtype, rows, columns);
  vector::copy(row.repeated(rows), matrix);
  return matrix;
}

TEST(Multiplier, PadsADepthWithZerosWhateverTheScratchHeld) {
  constexpr int64_t rows = 9;
  constexpr int64_t across = rows;  // Of the left factor as it lies, transposed.
  constexpr int64_t columns = 70;
  constexpr int64_t depth = 33;
  constexpr int64_t zeros = 6;
  Team team(1);
  Multipliers all = Multipliers::for_this_machine(1);
  for (Multiplier* multiplier : std::array<Multiplier*, 4>{&all.own, all.own_bf16.get(),
                                                           all.onednn_fp32.get(), all.onednn_bf16.get()}) {
    if (multiplier == nullptr) continue;
    multiplier->expect({rows, columns, depth + zeros});
    team.run(1, [&](int64_t /*task*/, Scratch scratch) {
      constexpr int64_t nan_bytes = 1 << 17;
      std::fill_n(Scratch(scratch).take(nan_bytes), nan_bytes, std::byte{0xff});
      const DType dtype = multiplier->format().dtype;
      const Matrix a =
          multiplier->left(filled_with(2, dtype, depth, across, scratch).transposed(), scratch, zeros);
      const Panels b = multiplier->right(filled_with(3, dtype, depth, columns, scratch), scratch, zeros);
      const Matrix c = scratch.take_matrix(DType::fp32, rows, columns);
      multiplier->multiply(a, b, c, false, scratch);
      EXPECT_THAT(std::vector(c.at<float>(0), c.at<float>(rows)), ::testing::Each(depth * 2 * 3));
    });
  }
}

}  // namespace
}  // namespace lockstep::cpu::testing
