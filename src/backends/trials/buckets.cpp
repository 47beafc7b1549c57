#include "backends/trials/buckets.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

namespace lockstep::trials {

Given flat_operand(DType dtype, int64_t elements, Fill fill) {
  return {{dtype, {{Dim::element, elements}}}, std::move(fill)};
}

Fill listed(std::vector<double> values) {
  return [values = std::move(values)](int64_t, int64_t i) {
    return values[static_cast<size_t>(i) % values.size()];
  };
}

Fill of_all_magnitudes(int least, int most) {
  return [=, random = RandomStream(0, "magnitudes")](int64_t, int64_t i) {
    const auto index = static_cast<uint64_t>(i);
    return std::ldexp(2 * random.uniform(index) - 1, least + static_cast<int>(i % (most - least + 1)));
  };
}

Example BucketUpdate::on(Range part) const {
  // Multiples of 2^-8, which every type holds exactly.
  const auto operand = [part](DType dtype, uint64_t seed, int least) {
    return flat_operand(dtype, part.size(), [=, random = RandomStream(seed, "bucket")](int64_t, int64_t i) {
      return (least + std::floor(256 * random.uniform(static_cast<uint64_t>(part.begin + i)))) / 256;
    });
  };
  const ops::UpdateRule rule{
      .weight_decay = 0.1F, .decayed_elements = intersect(part, {0, 2001}).size(), .clip = 1};
  Example example{ops::Sgd{{}, rule},
                  {operand(gradient, 0, -128),
                   {{DType::fp64, {}}, listed({50})},
                   flat_operand(DType::fp64, 4,
                                listed({scalars.step, scalars.rate, scalars.targets, scalars.norm_limit}))},
                  {operand(DType::fp32, 1, -128)}};
  if (moments) {
    // The bucket's blocks of noise number more than 32 bits can count.
    example.op = ops::AdamW{{}, rule, 0.9, 0.999, 1e-3F, 7, (int64_t{1} << 34) - 1001 + part.begin};
    example.updates.insert(example.updates.end(), {operand(*moments, 2, -128), operand(*moments, 3, 1)});
  }
  if (mixed) example.updates.push_back(operand(DType::bf16, 4, 0));
  return example;
}

std::string BucketUpdate::name() const {
  return moments ? fmt::format("adamw_of_{}_with_{}_moments", name_of(gradient), name_of(*moments))
                 : fmt::format("sgd_of_{}", name_of(gradient));
}

std::vector<BucketUpdate> bucket_updates(bool mixed) {
  std::vector<BucketUpdate> updates;
  for (const DType gradient : {DType::fp32, DType::bf16, DType::fixed64}) {
    for (const std::optional<DType> moments : {std::optional<DType>(), {DType::fp32}, {DType::bf16}}) {
      updates.push_back({gradient, moments, mixed});
    }
  }
  return updates;
}

std::vector<Case> bucket_cases() {
  std::vector<Case> cases;
  const auto add = [&](const std::string& name, const Example& example) {
    cases.push_back({name, [example](DType) { return example; }});
  };
  const Given refused = flat_operand(DType::int64, 2, listed({5, 7}));
  const Given limbs = flat_operand(DType::int64, 6, listed({0x1p40, 3, 0x1p32 - 1, 0, 1, 0}));

  for (const int64_t size : {0, 3, 35003}) {
    const std::string suffix = fmt::format("_on_{}_elements", size);
    const Given sums = flat_operand(DType::fixed64, size, of_all_magnitudes(-30, 31));
    const auto exactly = [&](float bound, const Fill& terms) {
      return Example{
          ops::AccumulateExactly{{}, bound}, {flat_operand(DType::fp32, size, terms)}, {sums, refused}};
    };
    const double infinity = std::numeric_limits<double>::infinity();
    add("accumulate_exactly" + suffix, exactly(0x1p32F, of_all_magnitudes(-40, 32)));
    add("accumulate_exactly_past_the_bound" + suffix, exactly(16, of_all_magnitudes(-5, 70)));
    add("accumulate_exactly_the_non_finite" + suffix,
        exactly(16, listed({1, infinity, std::nan(""), -16, 3})));
    add("accumulate_fixed" + suffix, {ops::Accumulate{}, {sums}, {sums}});
    add("digest" + suffix, {ops::Digest{}, {sums}, {flat_operand(DType::int64, 1, listed({5}))}});
    add("clear_fixed" + suffix, {ops::Clear{}, {}, {sums}});
    add("sum_squares_exactly" + suffix, {ops::SumSquaresExactly{},
                                         {flat_operand(DType::fixed64, size, of_all_magnitudes(-30, 33))},
                                         {limbs}});
    add("squared_norm_of_bf16" + suffix,
        {ops::SquaredNorm{}, {flat_operand(DType::bf16, size)}, {{{DType::fp64, {}}}}});
    cases.push_back({"accumulate_into_bf16" + suffix, [size](DType dtype) {
                       return Example{
                           ops::Accumulate{}, {flat_operand(dtype, size)}, {flat_operand(DType::bf16, size)}};
                     }});
  }
  for (const BucketUpdate& update : bucket_updates(false)) {
    for (const int64_t size : {0, 17003}) {
      cases.push_back({fmt::format("{}_on_{}_elements", update.name(), size), [=](DType dtype) {
                         return BucketUpdate{update.gradient, update.moments, dtype == DType::bf16}.on(
                             {0, size});
                       }});
    }
  }
  add("accumulate_a_loss_exactly",
      {ops::AccumulateExactly{{}, 16}, {{{DType::fp64, {}}}}, {{{DType::fixed64, {}}}, refused}});
  cases.push_back(
      {"digest_of_the_rows_in_use", [](DType dtype) {
         const Given x{{dtype, {{Dim::batch, 1}, {Dim::seq, 131}, {Dim::hidden, 139}}}};
         const Given experts{{DType::int32, x.type.shape.tokens()},
                             [](int64_t row, int64_t) { return static_cast<double>(row % 5 - 1); }};
         return Example{ops::Digest{}, {x, experts}, {flat_operand(DType::int64, 1, listed({5}))}};
       }});
  add("clear_int64", {ops::Clear{}, {}, {limbs}});
  add("round_squares",
      {ops::RoundSquares{}, {limbs, flat_operand(DType::int64, 2, listed({0}))}, {{{DType::fp64, {}}}}});
  return cases;
}

}  // namespace lockstep::trials
