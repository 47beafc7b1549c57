#include <fmt/format.h>

#include <cmath>

#include "backends/trials/buckets.hpp"
#include "backends/trials/givens.hpp"

namespace lockstep::trials {
namespace {

struct Grouping {
  std::vector<int64_t> counts;  ///< Each expert's rows.
  int64_t unused = 0;
  int64_t in = 1;
  int64_t out = 1;
  size_t parts = 1;
};

/// Unused rows hold NaNs, which no result may show.
void add_grouped_cases(const std::string& name, const Grouping& grouping, std::vector<Case>& cases) {
  std::vector<double> of_row;
  for (size_t e = 0; e < grouping.counts.size(); ++e)
    of_row.insert(of_row.end(), static_cast<size_t>(grouping.counts[e]), static_cast<double>(e));
  const int64_t used = std::ssize(of_row);
  of_row.insert(of_row.end(), static_cast<size_t>(grouping.unused), -1);

  const Shape rows{{Dim::batch, 1}, {Dim::seq, std::ssize(of_row)}};
  const Given experts{{DType::int32, rows},
                      [=](int64_t row, int64_t) { return of_row[static_cast<size_t>(row)]; }};
  Shape stack{{Dim::expert, std::ssize(grouping.counts)}};
  if (grouping.parts > 1) stack = stack.followed_by({{Dim::part, static_cast<int64_t>(grouping.parts)}});
  stack = stack.followed_by({{Dim::ffn, grouping.out}, {Dim::hidden, grouping.in}});
  const auto activation = [=](DType dtype, Extent width, size_t salt) {
    return Given{{dtype, rows.followed_by({width})}, [=](int64_t row, int64_t column) {
                   const auto angle = static_cast<double>(row * row * 7 + (row + 3) * column * 13);
                   return row < used ? std::sin(angle + static_cast<double>(salt)) : std::nan("");
                 }};
  };
  const auto x = [=](DType dtype) { return activation(dtype, {Dim::hidden, grouping.in}, 0); };
  const auto with_dy = [=](DType dtype, const Given& second) {
    std::vector inputs{experts, second};
    for (size_t part = 1; part <= grouping.parts; ++part)
      inputs.push_back(activation(dtype, {Dim::ffn, grouping.out}, part));
    return inputs;
  };

  cases.push_back({"grouped_linear_" + name, [=](DType dtype) {
                     return Example{ops::GroupedLinear{{}, grouping.parts},
                                    {experts, {{dtype, stack}}, x(dtype)}};
                   }});
  cases.push_back({"grouped_input_grad_" + name, [=](DType dtype) {
                     return Example{ops::GroupedInputGrad{{}, grouping.parts},
                                    with_dy(dtype, {{dtype, stack}})};
                   }});
  cases.push_back({"grouped_weight_grad_" + name, [=](DType dtype) {
                     return Example{ops::GroupedWeightGrad{{}, grouping.parts},
                                    with_dy(dtype, x(dtype)),
                                    {{{DType::fp32, stack}}}};
                   }});
}

/// The members' queues have 5, 700 and no rows, so the last round is the third.
void add_round_cases(std::vector<Case>& cases) {
  const ops::Queues queues{.members = 3, .experts = 2, .capacity = 300};
  const Given counts =
      flat_operand(DType::int64, 18, listed({1, 0, 7, 250, 0, 0, 0, 4, 0, 1, 0, 0, 0, 0, 42, 400, 0, 0}));
  for (const int round : {0, 1, 2}) {
    const Given rounds = flat_operand(DType::int32, 2, listed({1, static_cast<double>(round)}));
    cases.push_back({fmt::format("next_round_after_{}", round),
                     [=](DType) { return Example{ops::NextRound{{}, queues}, {counts}, {rounds}}; }});
    for (const int64_t member : {0, 1}) {
      cases.push_back({fmt::format("round_experts_of_member_{}_in_round_{}", member, round), [=](DType) {
                         return Example{ops::RoundExperts{{}, queues, member}, {counts, rounds}};
                       }});
    }
  }
}

}  // namespace

std::vector<Case> grouped_cases() {
  Grouping many{.counts = std::vector<int64_t>(256), .unused = 3, .in = 8, .out = 5};
  for (size_t e = 0; e < many.counts.size(); ++e) many.counts[e] = static_cast<int64_t>(e * e % 19);
  std::vector<Case> cases;
  const auto add = [&](const std::string& name, const Grouping& grouping) {
    add_grouped_cases(name, grouping, cases);
  };
  add("of_skewed_experts",
      {.counts = {0, 131, 1, 0, 22, 5, 0}, .unused = 9, .in = 67, .out = 35, .parts = 2});
  add("of_a_crowded_expert", {.counts = {0, 1283}, .in = 9, .out = 17});
  add("of_wide_input", {.counts = {7}, .unused = 1, .in = 790, .out = 37});
  add("of_wide_output", {.counts = {2, 6}, .in = 18, .out = 545, .parts = 2});
  add("of_two_rows", {.counts = {0, 1, 0, 1}, .in = 64, .out = 32, .parts = 2});
  add("of_many_experts", many);
  add("of_no_rows", {.counts = {0, 0, 0, 0}, .unused = 11, .in = 16, .out = 7});
  add_round_cases(cases);
  return cases;
}

}  // namespace lockstep::trials
