#include "launch/supervisor.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/range.hpp"
#include "base/text.hpp"
#include "checkpoint/format/manifest.hpp"
#include "launch/memory.hpp"
#include "launch/standings.hpp"
#include "train/platform/layout.hpp"
#include "train/run/folder_lock.hpp"
#include "train/run/training_data.hpp"
#include "train/settings/steps.hpp"

namespace lockstep::launch {
namespace {

constexpr int own_failure_code = 1;
constexpr int bad_input_code = 2;
constexpr int64_t most_trials = 8;
constexpr double pause_between_probes_s = 5;

int64_t newest_saved_step(const Path& run_dir) {
  const std::vector<int64_t> steps = saved_steps(run_dir);
  return steps.empty() ? 0 : steps.front();
}

std::string in_words(const Ending& ending) {
  return ending.exit_code ? fmt::format("mpirun exited with code {}", *ending.exit_code) : ending.reason;
}

class Supervisor {
 public:
  Supervisor(const Settings& settings, const Orders& orders, const Hosts& all_hosts, Fleet& fleet, Log& log)
      : settings_(settings),
        orders_(orders),
        all_hosts_(all_hosts),
        fleet_(fleet),
        log_(log),
        start_s_(fleet.now_s()),
        lock_(settings.output.dir),
        mark_(lock_.leave_new_mark()),
        saved_step_(newest_saved_step(settings.output.dir)),
        standings_(all_hosts, log),
        ledger_(read_step_times(settings.output.dir, saved_step_)) {}

  Verdict run() {
    const Verdict::Kind kind = attempt_until_verdict();
    return {kind, saved_step_, ledger_.goodput(saved_step_, fleet_.now_s() - start_s_)};
  }

 private:
  Verdict::Kind attempt_until_verdict() {
    using enum Verdict::Kind;
    call_roll();
    std::optional<Arrangement> arrangement = choose();
    if (!arrangement && !fleet_.is_stopping())
      refuse("{}. Mend the hosts named above, or name others with --hosts.", shortage());
    for (int restarts_in_vain = 0; !fleet_.is_stopping(); arrangement = wait_for_hosts()) {
      if (!arrangement) return stranded;
      const int64_t step_before = saved_step_;
      const Ending ending = attempt(*arrangement);
      if (ending.exit_code == 0) return finished;
      // Once steps have been taken the settings are proven, and a refusal is some host's: it lacks a file or
      // memory.
      has_stepped_ = has_stepped_ || ending.stint;
      if (ending.exit_code == bad_input_code && !has_stepped_) return refused;
      if (fleet_.is_stopping()) break;
      log_.warn(fmt::format("the run has stopped: {}", in_words(ending)));

      call_roll();
      const bool has_gained = saved_step_ > step_before;
      // Leaving out a host is progress too, and there are only so many to leave out.
      if (standings_.blame(arrangement->hosts, ending.faults, has_gained) || has_gained) {
        restarts_in_vain = 0;
        untried_.reset();
      }
      if (restarts_in_vain++ < orders_.retries || fleet_.is_stopping()) continue;
      if (ending.exit_code == own_failure_code || !begin_trial(arrangement->hosts)) return fruitless;
    }
    return stopped;
  }

  /// A host may answer probes and yet ruin every attempt, without any rank naming it. So before giving up,
  /// each part of the hosts is left out once.
  bool begin_trial(const Hosts& hosts) {
    if (!untried_) {
      untried_.emplace();
      const int64_t parts = all_hosts_.size() > 1 ? std::min(std::ssize(hosts), most_trials) : 0;
      for (int64_t index = 0; index < parts; ++index) {
        const Range part = part_of({0, std::ssize(hosts)}, parts, index);
        untried_->emplace_back(hosts.begin() + part.begin, hosts.begin() + part.end);
      }
    }
    if (untried_->empty()) return false;
    log_.warn(fmt::format("restarts gain nothing, and no host is named: trying without {}",
                          describe(untried_->back())));
    standings_.set_aside(untried_->back());
    untried_->pop_back();
    return true;
  }

  Ending attempt(const Arrangement& arrangement) {
    announce(arrangement);
    Ending ending = fleet_.train(arrangement, mark_);
    // Ranks may be alive beyond mpirun's reach. From here on they can change nothing.
    mark_ = lock_.leave_new_mark();
    ledger_.add_attempt(read_step_times(settings_.output.dir, saved_step_), ending.stint);
    saved_step_ = newest_saved_step(settings_.output.dir);
    return ending;
  }

  void announce(const Arrangement& arrangement) {
    std::string line = fmt::format("launch   {} on {}", counted(ranks_on(arrangement.hosts), "rank"),
                                   describe(arrangement.hosts));
    if (!arrangement.sets.empty()) line += fmt::format(", with {}", fmt::join(arrangement.sets, " "));
    if (saved_step_ > 0) line += fmt::format(", after step {}", saved_step_);
    log_.note(line);
    if (settings_.train.exact && !arrangement.keeps_bits) {
      log_.warn(
          "no layout on these hosts keeps tp, cp and ep as they were placed, so from here on exact mode's "
          "bits may differ from those of an unbroken run");
    }
  }

  void call_roll() {
    const std::vector<Answer> answers = fleet_.probe(all_hosts_);
    if (!fleet_.is_stopping()) standings_.hear(answers, mark_);
  }

  std::optional<Arrangement> choose() {
    const Hosts& home = orders_.hosts;
    for (const Hosts& room : standings_.choices()) {
      // Whether the user's own layout fits the user's own hosts is for the trainer to say.
      if (room.size() >= home.size() &&
          std::ranges::equal(home, std::span(room).first(home.size()), {}, &Host::name, &Host::name)) {
        return Arrangement{home};
      }
      if (!memory_) memory_ = trainers_memory(standings_.typical(), log_);
      if (std::optional<Arrangement> found = arrange(settings_, home, room, memory_)) return found;
    }
    return std::nullopt;
  }

  std::optional<Arrangement> wait_for_hosts() {
    std::optional<Arrangement> arrangement = choose();
    if (arrangement || fleet_.is_stopping()) return arrangement;
    log_.warn(
        fmt::format("{}; waiting up to {} for hosts to return", shortage(), format_duration(orders_.wait_s)));
    for (const double end_s = fleet_.now_s() + orders_.wait_s;
         !arrangement && !fleet_.is_stopping() && fleet_.now_s() < end_s; arrangement = choose()) {
      fleet_.pause(std::min(pause_between_probes_s, end_s - fleet_.now_s()));
      call_roll();
    }
    return arrangement;
  }

  std::string shortage() const {
    const std::vector<Hosts> choices = standings_.choices();
    if (choices.empty()) return "no host can be used";
    return fmt::format("no layout that keeps the batch fits in the memory of {}", describe(choices.back()));
  }

  const Settings& settings_;
  const Orders& orders_;
  const Hosts& all_hosts_;
  Fleet& fleet_;
  Log& log_;
  double start_s_;
  FolderLock lock_;
  std::string mark_;
  int64_t saved_step_;
  Standings standings_;
  Ledger ledger_;
  MemoryRule memory_;
  bool has_stepped_ = false;
  std::optional<std::vector<Hosts>> untried_;
};

}  // namespace

Verdict supervise(const Settings& settings, const Orders& orders, Fleet& fleet, Log& log) {
  Hosts all_hosts = orders.hosts;
  all_hosts.insert(all_hosts.end(), orders.spares.begin(), orders.spares.end());
  require_distinct(all_hosts);
  require_training_files(settings.data);
  const int64_t dp = mesh_of(settings.parallel, ranks_on(orders.hosts)).along(Axis::dp).size;
  for (Settings each = settings; const int64_t batch : batch_sizes(settings.train)) {
    each.train.global_batch = batch;
    check_batch(each, dp);
  }
  return Supervisor(settings, orders, all_hosts, fleet, log).run();
}

}  // namespace lockstep::launch
