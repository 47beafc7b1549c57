#include "launch/mpirun.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <sstream>
#include <utility>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "train/run/folder_lock.hpp"

namespace lockstep::launch {
namespace {

constexpr int probes_at_once = 64;
constexpr double look_period_s = 0.05;
constexpr double longest_look_s = 1;
constexpr double signal_period_s = 2;

/// Remote ranks get only the variables that are named to mpirun.
bool is_for_ranks(std::string_view name) {
  constexpr std::array prefixes{"LOCKSTEP_", "HF_",    "OMP_",  "ONEDNN_",        "CUDA_",
                                "CUDNN_",    "CUBLAS", "NCCL_", "XDG_CACHE_HOME", "LD_LIBRARY_PATH"};
  // Which cards are free differs from host to host.
  return name != "CUDA_VISIBLE_DEVICES" &&
         std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

/// Returns whether `done` came true in time.
bool wait_until(double seconds, const std::function<bool()>& done) {
  for (const double end_s = steady_seconds() + seconds; !done();) {
    if (steady_seconds() >= end_s) return false;
    std::this_thread::sleep_for(std::chrono::duration<double>(look_period_s));
  }
  return true;
}

/// The first sentence or line of a complaint. Open MPI wraps its own, between rules of dashes.
std::string gist_of(const std::string& output) {
  constexpr size_t most = 200;
  std::istringstream lines(output);
  std::string gist;
  bool wrapped = false;
  for (std::string line; std::getline(lines, line) && gist.size() < most;) {
    std::erase_if(line, [](unsigned char letter) { return letter < ' '; });
    if (line.find_first_not_of("- ") == std::string::npos) {
      if (!gist.empty()) break;
      wrapped |= !line.empty();
      continue;
    }
    gist += (gist.empty() ? "" : " ") + line;
    if (!wrapped) break;
  }
  return gist.substr(0, most);
}

uintmax_t metrics_bytes(const Path& run_dir) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(run_dir / "metrics.jsonl", error);
  return error ? 0 : bytes;
}

}  // namespace

Words mpirun_arguments(std::span<const Host> hosts, const Words& command, const Environment& environment) {
  Words words;
  // A group of arguments for each host: in a single list, mpirun would put its own machine first.
  for (const Host& host : hosts) {
    if (!words.empty()) words.emplace_back(":");
    words.insert(words.end(),
                 {"-n", std::to_string(host.ranks), "--host", fmt::format("{}:{}", host.name, host.ranks),
                  "--wdir", std::filesystem::current_path().string()});
    for (const auto& [name, value] : environment) {
      if (is_for_ranks(name)) words.insert(words.end(), {"-x", name});
    }
    words.insert(words.end(), command.begin(), command.end());
  }
  return words;
}

MpirunFleet::MpirunFleet(Setup setup, const std::atomic<bool>& stop) : setup_(std::move(setup)), stop_(stop) {
  // By default a rank is bound to one core, which all its threads would share. Open MPI 4 and 5 each
  // read only their own name for this.
  for (const char* name : {"OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"})
    setup_.environment.try_emplace(name, "none");
  // An ignored SIGCHLD is inherited, and would discard the exit codes.
  std::signal(SIGCHLD, SIG_DFL);
}

double MpirunFleet::now_s() { return steady_seconds(); }

void MpirunFleet::pause(double seconds) {
  wait_until(seconds, [&] { return is_stopping(); });
}

std::vector<Answer> MpirunFleet::probe(std::span<const Host> hosts) {
  std::vector<Answer> answers(hosts.size());
  for_each_in_parallel(hosts.size(), probes_at_once, [&](size_t i) { answers[i] = probe_one(hosts[i]); });
  return answers;
}

Answer MpirunFleet::probe_one(const Host& host) const {
  if (stop_) return {"it was not asked"};
  // mpiruns that share a temporary folder remove it from under each other, and a killed one leaves its files.
  std::string folder = std::filesystem::temp_directory_path() / "lockstep-XXXXXX";
  if (!::mkdtemp(folder.data())) fail("cannot create {}: {}", folder, system_reason(errno));
  const RemovalGuard guard(folder);
  Environment environment = setup_.environment;
  environment["TMPDIR"] = folder;

  Words probe{setup_.lockstep, "probe", std::filesystem::absolute(setup_.run_dir), "--ranks",
              std::to_string(host.ranks)};
  probe.insert(probe.end(), setup_.probe_arguments.begin(), setup_.probe_arguments.end());
  Words words = mpirun_arguments(Hosts{{host.name}}, probe, environment);
  words.insert(words.begin(), setup_.mpirun);
  const Path output_file = Path(folder) / "output";
  const Child mpirun(std::move(words), environment, output_file);
  const bool in_time = wait_until(setup_.probe_s, [&] { return stop_ || mpirun.exit_code(); });

  std::ostringstream output;
  output << std::ifstream(output_file).rdbuf();
  if (const std::optional<Answer> answer = find_answer(output.str())) return *answer;
  if (!in_time) return {fmt::format("nothing came in {}", format_duration(setup_.probe_s))};
  const std::string gist = gist_of(output.str());
  return {gist.empty() ? "mpirun gives no reason" : gist};
}

Ending MpirunFleet::train(const Arrangement& arrangement, const std::string& mark) {
  // It goes with the attempt, so that ranks which outlive that have nowhere to write.
  const Path all_signs = std::filesystem::absolute(setup_.run_dir) / ".launch";
  const Path signs = all_signs / mark;
  const RemovalGuard guard(all_signs);
  create_folder(signs);
  for (const char* name : {"faults", "life"}) OutputFile(signs / name).write("\n");

  Environment environment = setup_.environment;
  environment[FolderLock::mark_variable] = mark;
  environment[fault_file_variable] = signs / "faults";
  environment[life_file_variable] = signs / "life";
  Words command{setup_.lockstep, "train"};
  command.insert(command.end(), setup_.run_arguments.begin(), setup_.run_arguments.end());
  for (const std::string& set : arrangement.sets) command.push_back("--set=" + set);
  Words words = mpirun_arguments(arrangement.hosts, command, environment);
  words.insert(words.begin(), setup_.mpirun);

  const Child mpirun(std::move(words), environment);
  Ending ending;
  ending.reason = follow(mpirun, signs, ending.stint);
  ending.exit_code = mpirun.exit_code();
  ending.faults = read_faults(signs / "faults");
  // SIGTERM lets it clear up. After a fault it has done what it can, only waits for a lost host, and would
  // crash at that signal.
  if (!ending.exit_code && ending.faults.empty()) {
    mpirun.send(SIGTERM);
    wait_until(setup_.grace_s, [&] { return mpirun.exit_code().has_value(); });
  }
  return ending;
}

std::string MpirunFleet::follow(const Child& mpirun, const Path& signs, std::optional<Ledger::Stint>& stint) {
  // The ranks' own watchdog says more, so it has the first chance.
  const double patience_s = setup_.timeout_s + setup_.probe_s;
  const auto has_exited = [&] { return mpirun.exit_code().has_value(); };
  uintmax_t metrics = metrics_bytes(setup_.run_dir);
  std::string life;
  double lifeless_s = 0;
  double next_signal_s = 0;

  for (double last_s = now_s(); lifeless_s <= patience_s;) {
    const bool exited = wait_until(look_period_s, has_exited);
    const double now = now_s();
    if (const uintmax_t before = std::exchange(metrics, metrics_bytes(setup_.run_dir)); metrics > before)
      stint = {stint ? stint->first_s : now, now};
    if (exited) return "";

    // mpirun passes SIGUSR1 on, where SIGINT and SIGTERM would have it kill the ranks. Only those that have
    // started get it.
    if (stop_ && now >= next_signal_s) {
      mpirun.send(SIGUSR1);
      next_signal_s = stint ? std::numeric_limits<double>::infinity() : now + signal_period_s;
    }
    if (std::ranges::count(read_faults(signs / "faults"), Fault::Kind::silent, &Fault::kind) > 0) {
      wait_until(setup_.grace_s, has_exited);
      return "a rank fell silent";
    }
    // Time for which this process was suspended says nothing about the ranks.
    lifeless_s += std::min(now - std::exchange(last_s, now), longest_look_s);
    if (const std::string before = std::exchange(life, read_sign_of_life(signs / "life")); life != before)
      lifeless_s = 0;
  }
  return fmt::format("rank 0 gave no sign of life for {}", format_duration(patience_s));
}

}  // namespace lockstep::launch
