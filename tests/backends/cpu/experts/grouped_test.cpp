#include <gtest/gtest.h>

#include <cmath>

#include "backends/cpu/experts/twins.hpp"

namespace lockstep::cpu::testing {
namespace {

struct Grouping {
  std::vector<int64_t> counts;  ///< Each expert's rows.
  int64_t unused = 0;
  int64_t in = 1;
  int64_t out = 1;
  size_t parts = 1;
};

void expect_grouped_twins(const Grouping& grouping) {
  std::vector<double> of_row;
  for (size_t e = 0; e < grouping.counts.size(); ++e)
    of_row.insert(of_row.end(), static_cast<size_t>(grouping.counts[e]), static_cast<double>(e));
  const int64_t used = std::ssize(of_row);
  of_row.insert(of_row.end(), static_cast<size_t>(grouping.unused), -1);

  const Shape rows{{Dim::batch, 1}, {Dim::seq, std::ssize(of_row)}};
  const Given experts{{DType::int32, rows},
                      [&](int64_t row, int64_t) { return of_row[static_cast<size_t>(row)]; }};
  Shape stack{{Dim::expert, std::ssize(grouping.counts)}};
  if (grouping.parts > 1) stack = stack.followed_by({{Dim::part, static_cast<int64_t>(grouping.parts)}});
  stack = stack.followed_by({{Dim::ffn, grouping.out}, {Dim::hidden, grouping.in}});
  const auto activation = [&](DType dtype, Extent width, size_t salt) {
    return Given{{dtype, rows.followed_by({width})}, [=](int64_t row, int64_t column) {
                   const auto angle = static_cast<double>(row * row * 7 + (row + 3) * column * 13);
                   return row < used ? std::sin(angle + static_cast<double>(salt)) : std::nan("");
                 }};
  };
  const auto x = [&](DType dtype) { return activation(dtype, {Dim::hidden, grouping.in}, 0); };
  const auto with_dy = [&](DType dtype, const Given& second) {
    std::vector inputs{experts, second};
    for (size_t part = 1; part <= grouping.parts; ++part)
      inputs.push_back(activation(dtype, {Dim::ffn, grouping.out}, part));
    return inputs;
  };

  expect_twins([&](DType dtype) {
    return Example{ops::GroupedLinear{{}, grouping.parts}, {experts, {{dtype, stack}}, x(dtype)}};
  });
  expect_twins([&](DType dtype) {
    return Example{ops::GroupedInputGrad{{}, grouping.parts}, with_dy(dtype, {{dtype, stack}})};
  });
  expect_twins([&](DType dtype) {
    return Example{
        ops::GroupedWeightGrad{{}, grouping.parts}, with_dy(dtype, x(dtype)), {{{DType::fp32, stack}}}};
  });
}

TEST(GroupedProducts, TakeSkewedAndEmptyExpertsAndIgnoreUnusedRows) {
  expect_grouped_twins({.counts = {0, 131, 1, 0, 22, 5, 0}, .unused = 9, .in = 67, .out = 35, .parts = 2});
}

TEST(GroupedProducts, TakeAnExpertWithMoreRowsThanATaskOrALayer) {
  expect_grouped_twins({.counts = {0, 1283}, .in = 9, .out = 17});
}

TEST(GroupedProducts, TakeMatricesOfSeveralCells) {
  expect_grouped_twins({.counts = {7}, .unused = 1, .in = 790, .out = 37});
  expect_grouped_twins({.counts = {2, 6}, .in = 18, .out = 545, .parts = 2});
}

TEST(GroupedProducts, TakeTheTwoRowsOfGeneration) {
  expect_grouped_twins({.counts = {0, 1, 0, 1}, .in = 64, .out = 32, .parts = 2});
}

TEST(GroupedProducts, TakeManyExpertsWithFewRowsEach) {
  Grouping grouping{.counts = std::vector<int64_t>(256), .unused = 3, .in = 8, .out = 5};
  for (size_t e = 0; e < grouping.counts.size(); ++e) grouping.counts[e] = static_cast<int64_t>(e * e % 19);
  expect_grouped_twins(grouping);
}

TEST(GroupedProducts, TakeARoundWithoutRows) {
  expect_grouped_twins({.counts = {0, 0, 0, 0}, .unused = 11, .in = 16, .out = 7});
}

TEST(DenseProducts, AgreeWithTheirTwinsOnEveryMultiplier) {
  for (const auto& [tokens, in, out] : {std::array<int64_t, 3>{131, 70, 97}, {7, 783, 33}, {5, 17, 790}}) {
    const Shape rows{{Dim::batch, 1}, {Dim::seq, tokens}};
    const Shape x = rows.followed_by({{Dim::hidden, in}});
    const Shape y = rows.followed_by({{Dim::ffn, out}});
    const Shape weight{{Dim::ffn, out}, {Dim::hidden, in}};
    expect_twins([&](DType dtype) { return Example{ops::Linear{}, {{{dtype, x}}, {{dtype, weight}}}}; });
    expect_twins([&](DType dtype) {
      return Example{ops::Linear{{}, 1, true}, {{{dtype, x}}, {{dtype, weight}}, {{dtype, y.features()}}}};
    });
    expect_twins(
        [&](DType dtype) { return Example{ops::LinearInputGrad{}, {{{dtype, y}}, {{dtype, weight}}}}; });
    expect_twins([&](DType dtype) {
      return Example{ops::LinearWeightGrad{}, {{{dtype, x}}, {{dtype, y}}}, {{{DType::fp32, weight}}}};
    });
  }
}

}  // namespace
}  // namespace lockstep::cpu::testing
