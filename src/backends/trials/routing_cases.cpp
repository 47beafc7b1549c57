#include <fmt/format.h>

#include <array>
#include <cmath>

#include "backends/trials/givens.hpp"

namespace lockstep::trials {
namespace {

struct Router {
  int64_t batch, seq, candidates, chosen;

  /// Every way to score and weigh, and clusters where they fit.
  std::vector<ops::RoutingRule> rules() const {
    std::vector<ops::RoutingRule> all{
        {chosen}, {chosen, false, false}, {chosen, true, true, 2.5F}, {chosen, true, false}};
    if (candidates % 8 == 0) all.push_back({chosen, true, true, 1, 4, 2});
    return all;
  }
  std::string name() const { return fmt::format("_{}_of_{}", chosen, candidates); }
  Shape tokens() const { return {{Dim::batch, batch}, {Dim::seq, seq}}; }
  Shape rows() const { return tokens().followed_by({{Dim::choice, chosen}}); }
  Given logits(DType dtype, Fill fill = {}) const {
    return {{dtype, tokens().followed_by({{Dim::candidate, candidates}})}, std::move(fill)};
  }
  Given bias(Fill fill) const { return {{DType::fp32, {{Dim::candidate, candidates}}}, std::move(fill)}; }
  Given weights() const { return {{DType::fp32, rows()}}; }
  /// Squares favour some experts and miss others.
  Given choices() const {
    return {{DType::int32, rows()}, [*this](int64_t row, int64_t) {
              return static_cast<double>((row / chosen * (row / chosen) + row % chosen) % candidates);
            }};
  }
  /// A permutation, since the factor is a larger prime than any number of rows.
  Given slots() const {
    return {{DType::int32, rows()}, [count = rows().elements()](int64_t row, int64_t) {
              return static_cast<double>(row * 7919 % count);
            }};
  }
};

constexpr std::array routers{Router{2, 131, 8, 2}, Router{1, 1, 4, 1}, Router{3, 5, 19, 19},
                             Router{2, 9, 256, 8}};

std::string name_of_rule(const ops::RoutingRule& rule) {
  return fmt::format("_{}{}{}", rule.sigmoid ? "sigmoid" : "softmax", rule.normalises ? "" : "_unscaled",
                     rule.clusters > 1 ? "_clustered" : "");
}

void add_route_cases(const Router& router, const ops::RoutingRule& rule, std::vector<Case>& cases) {
  const std::string setting = router.name() + name_of_rule(rule);
  const auto add = [&](const std::string& name, const Fill& logits, const Fill& bias) {
    cases.push_back({"route" + setting + name, [=](DType dtype) {
                       return Example{ops::Route{{}, rule},
                                      {router.logits(dtype, logits), router.bias(bias)}};
                     }});
  };
  add("", {}, constant(0));
  add("_biased", {}, [](int64_t, int64_t e) { return std::sin(static_cast<double>(e)) / 8 - 0.5; });
  add("_tied", [](int64_t t, int64_t e) { return static_cast<double>((t + e) % 3); }, constant(0));
  add(
      "_overflowing", [](int64_t t, int64_t e) { return static_cast<double>(1000 + (t + e * 3) % 5 * 4); },
      constant(0));
  add("_of_nan", [](int64_t t, int64_t e) { return e == t % 4 ? not_a_number : 1.0; }, {});

  for (const bool balanced : {false, true}) {
    cases.push_back(
        {"route_grad" + setting + (balanced ? "_balanced" : ""), [=](DType dtype) {
           // The rows start in the middle of a sequence, so they reach into one more.
           Example example{ops::RouteGrad{{}, rule, router.seq, router.seq / 2},
                           {router.logits(dtype), router.choices(), router.weights()}};
           if (balanced) {
             example.inputs.push_back(
                 {{DType::fp32, {{Dim::batch, router.batch + 1}, {Dim::candidate, router.candidates}}}});
           }
           return example;
         }});
  }
}

void add_sorting_cases(const Router& router, std::vector<Case>& cases) {
  const auto add = [&](const std::string& name, const Example& example) {
    cases.push_back({name + router.name(), [example](DType) { return example; }});
  };
  add("balance_slopes",
      {ops::BalanceSlopes{{}, router.candidates, 0.3}, {router.choices(), {{DType::fp32, {}}}}});
  add("sort_choices", {ops::SortChoices{{}, router.candidates}, {router.choices()}});
  add("count_choices", {ops::CountChoices{},
                        {router.choices()},
                        {{{DType::int64, {{Dim::candidate, router.candidates}}}, between(0, 0x1p40)}}});
}

void add_moving_cases(const Router& router, int64_t hidden, std::vector<Case>& cases) {
  const Shape x = router.tokens().followed_by({{Dim::hidden, hidden}});
  const Shape sorted = router.rows().followed_by(x.features());
  const auto add = [&](std::string_view name, const Maker& make) {
    cases.push_back({fmt::format("{}{}_of_width_{}", name, router.name(), hidden), make});
  };
  add("spread", [=](DType dtype) { return Example{ops::Spread{}, {{{dtype, x}}, router.slots()}}; });
  add("collect", [=](DType dtype) { return Example{ops::Collect{}, {{{dtype, sorted}}, router.slots()}}; });
  add("collect_weighted", [=](DType dtype) {
    return Example{ops::Collect{}, {{{dtype, sorted}}, router.slots(), router.weights()}};
  });
  add("collect_grad", [=](DType dtype) {
    return Example{ops::CollectGrad{}, {{{dtype, sorted}}, router.slots(), router.weights(), {{dtype, x}}}};
  });
}

}  // namespace

std::vector<Case> routing_cases() {
  std::vector<Case> cases;
  for (const Router& router : routers) {
    for (const ops::RoutingRule& rule : router.rules()) add_route_cases(router, rule, cases);
    add_sorting_cases(router, cases);
    add_moving_cases(router, 37, cases);
  }
  add_moving_cases(routers.back(), 264, cases);
  add_moving_cases({1, 3, 8, 5}, 2051, cases);
  add_sorting_cases({3, 463, 512, 6}, cases);
  return cases;
}

}  // namespace lockstep::trials
