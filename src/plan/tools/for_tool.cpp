#include "plan/tools/for_tool.hpp"

#include <fmt/ranges.h>

#include "base/error.hpp"
#include "plan/search/advice.hpp"
#include "plan/tools/tool.hpp"
#include "train/settings/steps.hpp"

namespace lockstep::plan {
namespace {

void refuse_objection(const Tool& tool, Objection objection) {
  if (objection) refuse("{} cannot run this: {}", tool.name(), *objection);
}

std::unique_ptr<const Tool> open_tool(ToolKind kind, const Scenario& scenario) {
  auto tool = kind == ToolKind::megatron ? megatron_for(*scenario.model) : torchtitan_for(*scenario.model);
  if (scenario.accelerator.torus_dimensions > 0)
    refuse_objection(*tool, "it is made for GPUs. Change cluster.accelerator, or leave --for out.");
  if (scenario.settings.train.exact)
    refuse_objection(*tool, "it has no exact mode. Set train.exact = false.");
  refuse_objection(*tool, tool->objection_to_keys(scenario.settings));
  return tool;
}

bool has_order(const ParallelSettings& parallel, std::span<const AxisOrder> orders) {
  return std::ranges::any_of(orders, [&](const AxisOrder& order) { return lies_in_order(parallel, order); });
}

std::string order_remedy(const Tool& tool) {
  std::vector<std::string_view> names;
  const AxisOrder usual = tool.orders().front();
  for (const ParallelSettings::Axis axis : usual)
    names.push_back(ParallelSettings::axis_names.at(static_cast<size_t>(axis)));
  return fmt::format(R"(it cannot place the ranks in that order. Leave parallel.order out, for ["{}"].)",
                     fmt::join(names, R"(", ")"));
}

Filter filter_of(const Tool& tool) {
  return [&tool, orders = tool.orders()](const Settings& settings) {
    return has_order(settings.parallel, orders) && !tool.objection_to_keys(settings) &&
           !tool.objection_to_layout(settings);
  };
}

/// The tool's defaults depend on the layout, so advice that changes it must name those that it counts on.
void spell_out(const std::vector<std::string>& defaults, Advice& advice) {
  for (const std::string& set : defaults) {
    const std::string key = set.substr(0, set.find('=') + 1);
    if (std::ranges::none_of(advice.sets, [&](const std::string& own) { return own.starts_with(key); }))
      advice.sets.push_back(set);
  }
}

}  // namespace

Plan predict_for(ToolKind kind, Scenario scenario, const PlanOptions& options) {
  const std::unique_ptr<const Tool> tool = open_tool(kind, scenario);
  if (!scenario.settings.given.contains("parallel.order"))
    scenario.settings.parallel.order = tool->orders().front();
  Settings settings = on_devices(scenario.settings);
  check_batch(settings, settings.parallel.dp.value());
  const Settings plain = settings;
  tool->choose_defaults(settings);
  if (!has_order(settings.parallel, tool->orders())) refuse_objection(*tool, order_remedy(*tool));
  refuse_objection(*tool, tool->objection_to_keys(settings));
  refuse_objection(*tool, tool->objection_to_layout(settings));

  scenario.settings = std::move(settings);
  Plan plan = predict(scenario, options);
  plan.advice = advise(scenario, plan, options.threads, filter_of(*tool));
  for (Advice& advice : plan.advice) spell_out(changed_keys(plain, plan.settings), advice);
  plan.tool_flags = tool->flags_of(plan);
  return plan;
}

Search search_for(ToolKind kind, const Scenario& scenario, SearchOptions options) {
  const std::unique_ptr<const Tool> tool = open_tool(kind, scenario);
  options.filter = filter_of(*tool);
  options.orders = tool->orders();
  Search result = search(scenario, options);
  for (Plan& plan : result.layouts) plan.tool_flags = tool->flags_of(plan);
  if (result.layouts.empty()) {
    result.reason += fmt::format(" Only what {} can run was tried: see docs/other-tools.md.", tool->name());
  }
  return result;
}

}  // namespace lockstep::plan
