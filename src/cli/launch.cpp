#include "cli/launch.hpp"

#include <csignal>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/signals.hpp"
#include "cli/version.hpp"
#include "launch/mpirun.hpp"
#include "launch/supervisor.hpp"
#include "train/platform/platform.hpp"

namespace lockstep::cli {
namespace {

struct LaunchArguments {
  RunArguments run;
  std::optional<std::string> hosts;
  std::optional<std::string> spares;
  int retries = launch::Orders().retries;
  int wait_s = static_cast<int>(launch::Orders().wait_s);
  int probe_s = static_cast<int>(launch::MpirunFleet::Setup().probe_s);
};

launch::Words arguments_for_train(const RunArguments& run) {
  // Written so, none can be taken for an option of mpirun's, or for its ":".
  launch::Words words{Path(".") / run.file};
  for (const std::string& set : run.sets) words.push_back("--set=" + set);
  return words;
}

launch::Words arguments_for_probe(const TrainSettings& train) {
  if (!train.may_use_gpus()) return {};
  launch::Words words{"--ranks-per-gpu", std::to_string(train.ranks_per_gpu)};
  if (train.device == TrainSettings::Device::cuda) words.emplace_back("--needs-gpus");
  return words;
}

/// What `launch` runs on each host.
void add_probe(CLI::App& app) {
  struct Probe {
    std::string run_dir;
    int64_t ranks = 1;
    int64_t ranks_per_gpu = 0;
    bool needs_gpus = false;
  };
  const auto asked = std::make_shared<Probe>();
  CLI::App* command = app.add_subcommand("probe")->group("");
  command->add_option("DIR", asked->run_dir)->required();
  command->add_option("--ranks", asked->ranks)->check(CLI::Range(1, 1 << 20));
  CLI::Option* sharing =
      command->add_option("--ranks-per-gpu", asked->ranks_per_gpu)->check(CLI::PositiveNumber);
  command->add_flag("--needs-gpus", asked->needs_gpus)->needs(sharing);
  command->callback([asked] {
    TrainSettings train;
    train.device = asked->needs_gpus ? TrainSettings::Device::cuda : TrainSettings::Device::automatic;
    if (asked->ranks_per_gpu == 0) train.device = TrainSettings::Device::cpu;
    train.ranks_per_gpu = std::max<int64_t>(asked->ranks_per_gpu, 1);
    fmt::print("{}",
               to_text(launch::answer_of_this_host(asked->run_dir, name_and_version(), train, asked->ranks)));
  });
}

ExitCode conclude_launch(const launch::Verdict& verdict, const launch::Orders& orders, Log& log) {
  using enum launch::Verdict::Kind;
  if (verdict.kind != refused || verdict.goodput.steps > 0) fmt::print("{}\n", describe(verdict.goodput));
  const std::string saved = verdict.saved_step > 0 ? fmt::format("step {} is saved", verdict.saved_step)
                                                   : std::string("no step is saved");
  switch (verdict.kind) {
    case finished: return ExitCode::done;
    case refused: return ExitCode::bad_input;
    case stopped:
      log.note(fmt::format("launch was stopped by a signal; {}, and the same command continues", saved));
      return ExitCode::run_again;
    case stranded:
      log.note(fmt::format("error: the hosts did not return in {}; {}, and the same command continues",
                           format_duration(orders.wait_s), saved));
      return ExitCode::run_again;
    case fruitless: break;
  }
  log.note(fmt::format(
      "error: {} restarts in a row reached no new checkpoint, so launch gives up; {}. The cause is above. If "
      "the faults come by chance, lower checkpoint.every or raise --retries.",
      orders.retries, saved));
  return ExitCode::failed;
}

launch::Hosts this_host_alone(const Settings& settings) {
  const Platform platform = choose_platform(settings, Launcher());
  return {{"localhost", platform.mesh.ranks()}};
}

ExitCode launch_command(const LaunchArguments& arguments, Log& log) {
  if (mpi::started_by_launcher())
    refuse("launch starts mpirun itself. Run it once, outside mpirun and srun, or use train under those.");
  const Settings settings = arguments.run.load();
  const launch::Orders orders{
      .hosts = arguments.hosts ? launch::parse_hosts(*arguments.hosts, "--hosts") : this_host_alone(settings),
      .spares = arguments.spares ? launch::parse_hosts(*arguments.spares, "--spares") : launch::Hosts(),
      .retries = arguments.retries,
      .wait_s = static_cast<double>(arguments.wait_s)};
  launch::MpirunFleet fleet({.lockstep = std::filesystem::read_symlink("/proc/self/exe"),
                             .run_arguments = arguments_for_train(arguments.run),
                             .run_dir = settings.output.dir,
                             .probe_arguments = arguments_for_probe(settings.train),
                             .timeout_s = settings.train.timeout_s,
                             .probe_s = static_cast<double>(arguments.probe_s)},
                            stop_requested());
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends the `tee` that reads the output.
  catch_stop_signals();
  return conclude_launch(launch::supervise(settings, orders, fleet, log), orders, log);
}

}  // namespace

void add_launch(CLI::App& app, Log& log, ExitCode& exit_code) {
  const auto arguments = std::make_shared<LaunchArguments>();
  CLI::App* command =
      add_command(app, "launch", "Train through mpirun, and restart after faults",
                  "A lost host is replaced by a spare, or else the run shrinks and keeps its batch.\n"
                  "Ctrl-C saves it first. docs/operations.md says what the hosts need.\n"
                  "Example: lockstep launch run.toml --hosts node1:8,node2:8 --spares node3:8");
  add_run_arguments(*command, arguments->run)->required();
  command
      ->add_option("--hosts", arguments->hosts, "Each with its ranks; default: this machine, with the run's")
      ->type_name("A:8,B:8");
  command->add_option("--spares", arguments->spares, "Hosts that stand in for lost ones")->type_name("C:8");
  command->add_option("--retries", arguments->retries, "Restarts in a row that may reach no new checkpoint")
      ->capture_default_str()
      ->check(CLI::Range(1, 1'000'000));
  command->add_option("--wait", arguments->wait_s, "Seconds to wait when too few hosts are left")
      ->capture_default_str()
      ->check(CLI::Range(0, 1'000'000));
  command->add_option("--probe-timeout", arguments->probe_s, "Seconds that a host has to answer")
      ->capture_default_str()
      ->check(CLI::Range(1, 3600));
  command->callback([arguments, &log, &exit_code] { exit_code = launch_command(*arguments, log); });

  add_probe(app);
}

}  // namespace lockstep::cli
