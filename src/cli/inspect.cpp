#include "cli/inspect.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "checkpoint/description.hpp"
#include "compile/compile.hpp"
#include "compile/layout_drawing.hpp"
#include "compile/program/listing.hpp"
#include "train/job/jobs.hpp"
#include "train/report/characters.hpp"
#include "train/run/step_batch.hpp"

namespace lockstep::cli {
namespace {

struct InspectArguments {
  RunArguments run;
  std::string checkpoint;
  int64_t rank = 0;
  int64_t step = 1;
  bool forward_only = false;
  bool json = false;
};

Job job_to_inspect(const RunArguments& run, Log& log) {
  const Settings settings = run.load();
  const ModelSource source = open_model(settings.model.source, settings.model.config, log, Weights::skip);
  // A run for GPUs can be looked at on a machine without any.
  return training_job(settings, source.model,
                      settings.train.device == TrainSettings::Device::cuda
                          ? platform_on_paper(settings, true)
                          : choose_platform(settings, Launcher()));
}

void show_graph(const InspectArguments& arguments, Log& log) {
  const Job job = job_to_inspect(arguments.run, log);
  fmt::print(
      "{}",
      to_string(local_graph(job, arguments.forward_only ? job.tasks.back() : job.tasks.front(), 0).graph));
}

void show_layout(const InspectArguments& arguments, Log& log) {
  fmt::print("{}", draw_layout(job_to_inspect(arguments.run, log)));
}

void show_program(const InspectArguments& arguments, Log& log) {
  const Job job = job_to_inspect(arguments.run, log);
  if (arguments.rank >= job.mesh.ranks())
    refuse("--rank is {}, and this layout has ranks 0 to {}.", arguments.rank, job.mesh.ranks() - 1);
  fmt::print("{}", to_string(compile(job, arguments.rank)));
}

void print_batch_as_json(const StepBatch& batch, int64_t step) {
  constexpr int32_t masked_label = -100;
  fmt::print(R"({{"step": {}, "samples": [)", step);
  for (int64_t row = 0; row < batch.size(); ++row) {
    SeenSample sample = batch.sample(row);
    const std::string text = mark_targets(sample, batch.tokenizer(), false);
    std::ranges::replace(sample.targets, no_target, masked_label);
    const Json json{{"source", sample.source},
                    {"pass", sample.pass},
                    {"start", sample.start},
                    {"tokens", sample.tokens},
                    {"targets", sample.targets},
                    {"positions", sample.positions},
                    {"text", text}};
    fmt::print("{}{}", row == 0 ? "" : ", ", json_text(json));
  }
  fmt::print("]}}\n");
}

void print_batch(const StepBatch& batch, int64_t step) {
  const bool colour = is_capable_terminal(stdout) && !find_variable("NO_COLOR");
  fmt::print("step {}: the loss is taken on what is between ⟦ and ⟧\n", step);
  for (int64_t row = 0; row < batch.size(); ++row) {
    const SeenSample sample = batch.sample(row);
    fmt::print("\nsample {} of {}: {}, pass {}, from token {}; targets: {}\n{}\n", row + 1, batch.size(),
               escaped(sample.source), sample.pass, sample.start,
               std::ssize(sample.targets) - std::ranges::count(sample.targets, no_target),
               mark_targets(sample, batch.tokenizer(), colour));
  }
}

void show_batch(const InspectArguments& arguments, Log& log) {
  const StepBatch batch(arguments.run.load(), arguments.step, log);
  (arguments.json ? print_batch_as_json : print_batch)(batch, arguments.step);
}

void show_checkpoint(const InspectArguments& arguments) {
  const Json description = describe_checkpoint(arguments.checkpoint);
  fmt::print("{}", arguments.json ? json_text(description) + "\n" : description_text(description));
}

}  // namespace

CLI::App& add_inspect(CLI::App& app, Log& log) {
  CLI::App* inspect =
      add_command(app, "inspect", "Show what a run compiles to, what a step reads, or what was saved",
                  "None needs memory for the model, and only batch needs more than model.source.");
  inspect->require_subcommand(1);
  const auto arguments = std::make_shared<InspectArguments>();
  const auto add = [&](const std::string& name, const std::string& summary, const std::string& footer,
                       auto show) {
    CLI::App* command = add_command(*inspect, name, summary, footer);
    add_run_arguments(*command, arguments->run);
    return command->callback([arguments, show, &log] { show(*arguments, log); });
  };
  add("graph", "The ops of one micro-batch, forward (F) and backward (B, W)",
      "Example: lockstep inspect graph --set model.source=config.json --forward", show_graph)
      ->add_flag("--forward", arguments->forward_only, "Before differentiation");
  add("program", "One rank's arena, parameters, blocks and calls",
      "Example: lockstep inspect program run.toml --set parallel.dp=4 --rank 3", show_program)
      ->add_option("--rank", arguments->rank, "Whose program")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{0}, int64_t{1} << 30));
  add("layout", "A picture of what each rank holds",
      "Example: lockstep inspect layout run.toml --set parallel.tp=4 --set parallel.cp=2", show_layout);
  CLI::App* batch = add("batch", "The samples that a step reads, as text, with their targets marked",
                        "It changes nothing in the run's folder, and may run beside the trainer.\n"
                        "Example: lockstep inspect batch run.toml --step 120",
                        show_batch);
  batch->add_option("--step", arguments->step, "As in metrics.jsonl; past or to come")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{1}, step_limit));
  batch->add_flag("--json", arguments->json, "Print one object, with the ids");
  CLI::App* checkpoint = add_command(*inspect, "checkpoint", "Verify a checkpoint, and say what it holds",
                                     "It exits 2 if the checkpoint is damaged.\n"
                                     "Example: lockstep inspect checkpoint runs/demo");
  checkpoint->add_option("PATH", arguments->checkpoint, "A checkpoint, or a run's folder for its newest")
      ->type_name("")
      ->required();
  checkpoint->add_flag("--json", arguments->json, "Print one object, with every file and tensor");
  checkpoint->callback([arguments] { show_checkpoint(*arguments); });
  return *inspect;
}

}  // namespace lockstep::cli
