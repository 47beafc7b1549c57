#include "cli/commands.hpp"

#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>

#include "base/error.hpp"
#include "checkpoint/export.hpp"
#include "compile/compile.hpp"
#include "compile/layout_drawing.hpp"
#include "compile/listing.hpp"
#include "train/evaluate.hpp"
#include "train/report/loss_curve.hpp"
#include "train/train.hpp"

namespace lockstep::cli {
namespace {

std::atomic<bool> stop_requested = false;

/// A second Ctrl-C ends the process at once. Schedulers may repeat the other signals, so those stay caught.
void catch_stop_signals() {
  // Ctrl-C also ends the `tee` that reads the progress, and writing to that must not cost the checkpoint.
  std::signal(SIGPIPE, SIG_IGN);
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) {
    struct sigaction action{};
    action.sa_handler = [](int) { stop_requested = true; };
    action.sa_flags = static_cast<int>(number == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
    ::sigaction(number, &action, nullptr);
  }
}

Job job_to_inspect(const RunArguments& run, Log& log) {
  const Settings settings = run.load();
  const ModelSource source = open_model(settings.model.source, settings.model.config, log, Weights::skip);
  return training_job(settings, source.model, choose_platform(settings, Launcher()));
}

}  // namespace

ExitCode train_command(const RunArguments& run, const Launcher& launcher, Console& console) {
  const Settings settings = run.load();
  catch_stop_signals();
  const TrainOutcome outcome = train(settings, launcher, console, stop_requested);
  const std::string dir = settings.output.dir.string();
  const std::string reached = fmt::format("step {} of {}", outcome.step, outcome.total_steps);
  if (outcome.interrupted) {
    console.note(
        fmt::format("stopped by a signal at {}, which is saved; the same command continues", reached));
    return ExitCode::run_again;
  }
  if (!launcher.leads()) return ExitCode::done;
  if (!outcome.last) {
    fmt::print("{} is at {} already: nothing to do\n", dir, reached);
    return ExitCode::done;
  }
  console.note(fmt::format("saved {} in {}", reached, dir));
  fmt::print("{}{}: loss {:.4f}", draw_loss_curve(read_losses(settings.output.dir), 72, 12), reached,
             outcome.last->loss);
  if (outcome.last->validation_loss) fmt::print(", validation loss {:.4f}", *outcome.last->validation_loss);
  fmt::print("\n");
  return ExitCode::done;
}

void eval_command(const RunArguments& run, bool json, const Launcher& launcher, Log& log) {
  const auto [loss, tokens] = evaluate(run.load(), launcher, log);
  if (!launcher.leads()) return;
  const double perplexity = std::exp(loss);
  if (json) {
    fmt::print("{{\"loss\": {}, \"perplexity\": {}, \"tokens\": {}}}\n", loss,
               std::isfinite(perplexity) ? fmt::format("{}", perplexity) : "null", tokens);
  } else {
    fmt::print("loss {:.4f}, perplexity {:.4g}, over {} tokens\n", loss, perplexity, tokens);
  }
}

void generate_command(const GenerateRequest& request, Log& log) {
  generate(request, log, [](std::string_view piece) {
    fmt::print("{}", piece);
    std::fflush(stdout);
  });
  fmt::print("\n");
}

void export_command(const Path& model, const Path& out, DType dtype, Log& log) {
  const ModelSource source = open_model(model, "", log);
  export_model(source, out, dtype, log);
  log.note(fmt::format("exported {} to {} in {}", source.path.string(), out.string(), name_of(dtype)));
}

void inspect_graph_command(const RunArguments& run, bool forward_only, Log& log) {
  const Job job = job_to_inspect(run, log);
  fmt::print("{}", to_string(local_graph(job, forward_only ? job.tasks.back() : job.tasks.front(), 0).graph));
}

void inspect_layout_command(const RunArguments& run, Log& log) {
  fmt::print("{}", draw_layout(job_to_inspect(run, log)));
}

void inspect_program_command(const RunArguments& run, int64_t rank, Log& log) {
  const Job job = job_to_inspect(run, log);
  if (rank >= job.mesh.ranks())
    refuse("--rank is {}, and this layout has ranks 0 to {}.", rank, job.mesh.ranks() - 1);
  fmt::print("{}", to_string(compile(job, rank)));
}

}  // namespace lockstep::cli
