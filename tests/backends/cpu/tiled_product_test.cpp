#include "backends/cpu/products/tiled_product.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace lockstep::cpu {
namespace {

/// Small whole numbers, so that sums are exact in any order.
struct Counted {
  Counted(int64_t rows, int64_t columns, size_t period) : values(static_cast<size_t>(rows * columns)) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % period) - 3;
    view = Matrix::dense(reinterpret_cast<std::byte*>(values.data()), DType::fp32, rows, columns);
  }

  std::vector<float> values;
  Matrix view;
};

/// Checks a product on many threads against plain loops, and tells how it was cut.
TiledProduct::Cut checked_cut(const ProductShape& shape, int threads) {
  Team team(threads);
  VectorMultiplier multiplier;
  const TiledProduct product(team, multiplier, shape);
  const Counted a(shape.rows, shape.depth, 7);
  const Counted b(shape.depth, shape.columns, 11);
  const Counted c(shape.rows, shape.columns, 5);
  product.set(c.view, a.view, b.view);
  // Some rows of every task.
  for (int64_t row = 0; row < shape.rows; row += 23) {
    for (int64_t column = 0; column < shape.columns; ++column) {
      float sum = 0;
      for (int64_t k = 0; k < shape.depth; ++k)
        sum += *a.view.at<float>(row, k) * *b.view.at<float>(k, column);
      EXPECT_EQ(*c.view.at<float>(row, column), sum) << row << ", " << column;
      if (::testing::Test::HasFailure()) return product.cut();
    }
  }
  return product.cut();
}

TEST(CpuTiledProduct, GivesTheSameBitsInNarrowAndWideCells) {
  const ProductShape shape{53, 1100, 600};
  Counted a(shape.rows, shape.depth, 7);
  // Thirds round, so the order of each sum shows.
  for (float& value : a.values) value /= 3;
  const Counted b(shape.depth, shape.columns, 11);
  Team team(2);
  const auto sum_in = [&](int64_t cell_columns) {
    VectorMultiplier multiplier(cell_columns);
    const Counted c(shape.rows, shape.columns, 5);
    TiledProduct(team, multiplier, shape).add(c.view, a.view, b.view);
    return c.values;
  };
  EXPECT_EQ(sum_in(VectorMultiplier::wide_cell), sum_in(VectorMultiplier::narrow_cell));
}

TEST(CpuTiledProduct, PacksInEachTaskOnFewThreads) {
  EXPECT_FALSE(checked_cut({600, 530, 300}, 2).packs_once);
}

TEST(CpuTiledProduct, PacksOnceForManyThreadsWhoseTasksEachFindTheirCells) {
  const TiledProduct::Cut wide_tasks = checked_cut({1536, 261, 300}, 8);
  EXPECT_TRUE(wide_tasks.packs_once);
  EXPECT_EQ(wide_tasks.across, 1);
  const TiledProduct::Cut narrow_tasks = checked_cut({200, 530, 300}, 16);
  EXPECT_TRUE(narrow_tasks.packs_once);
  EXPECT_GT(narrow_tasks.across, 1);
}

TEST(CpuTiledProduct, PacksInEachTaskWhatTheCommonMemoryCannotHold) {
  EXPECT_TRUE(checked_cut({400, 20, 800}, 8).packs_once);
  EXPECT_FALSE(checked_cut({400, 20, 8500}, 8).packs_once) << "too many cells";
  EXPECT_FALSE(checked_cut({400, 256, 4400}, 8).packs_once) << "too many bytes";
}

}  // namespace
}  // namespace lockstep::cpu
