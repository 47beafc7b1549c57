#include "cli/plan.hpp"

#include <nlohmann/json.hpp>

#include "plan/report/json.hpp"
#include "plan/report/text.hpp"
#include "plan/search/advice.hpp"
#include "plan/tools/for_tool.hpp"

namespace lockstep::cli {
namespace {

struct PlanArguments {
  RunArguments run;
  std::string tool;
  bool search = false;
  bool json = false;
  bool timeline = false;
};

template <class Result>
void print_result(const Result& result, bool json) {
  fmt::print("{}", json ? json_text(plan::json_of(result)) + "\n" : plan::report_of(result));
}

void plan_command(const PlanArguments& arguments, Log& log) {
  const plan::Scenario scenario = plan::open_scenario(arguments.run.load(), log);
  const plan::PlanOptions options{.pictures = arguments.timeline};
  if (!arguments.tool.empty()) {
    const auto tool = arguments.tool == "megatron" ? plan::ToolKind::megatron : plan::ToolKind::torchtitan;
    if (arguments.search) {
      print_result(plan::search_for(tool, scenario, {.plan = options}), arguments.json);
    } else {
      print_result(plan::predict_for(tool, scenario, options), arguments.json);
    }
    return;
  }
  if (arguments.search) {
    print_result(plan::search(scenario, {.plan = options}), arguments.json);
    return;
  }
  plan::Plan result = plan::predict(scenario, options);
  result.advice = plan::advise(scenario, result);
  print_result(result, arguments.json);
}

}  // namespace

void add_plan(CLI::App& app, Log& log) {
  const auto arguments = std::make_shared<PlanArguments>();
  CLI::App* command =
      add_command(app, "plan", "Predict a run's memory, speed and cost, or find its best layout",
                  "It needs only model.source, and no weights. Without [cluster] it plans for this machine.\n"
                  "Example: lockstep plan --set model.source=llama3-8b --set cluster.accelerator=h100-sxm "
                  "--set cluster.devices=64 --search");
  add_run_arguments(*command, arguments->run);
  command->add_flag("--search", arguments->search, "Choose the keys of the layout that were not given");
  command->add_option("--for", arguments->tool, "Keep to what this trainer can run, and print its flags")
      ->transform(CLI::IsMember({"megatron", "torchtitan"}, CLI::ignore_case));
  CLI::Option* json = command->add_flag("--json", arguments->json, "Print one object");
  command
      ->add_flag("--timeline", arguments->timeline, "Add the step's memory, streams and pipeline over time")
      ->needs(json);
  command->callback([arguments, &log] { plan_command(*arguments, log); });
}

}  // namespace lockstep::cli
