#include "launch/arrangement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "launch/placement.hpp"
#include "train/platform/layout.hpp"
#include "train/settings/steps.hpp"

namespace lockstep::launch {
namespace {

/// Each costs a compilation, while the run stands still.
constexpr size_t layouts_weighed_limit = 64;

/// Ways to save memory that change no bit of exact mode. Each includes those before it.
enum class Thrift : uint8_t { none, shards, recomputes };

struct Candidate {
  int64_t tp;
  int64_t cp;
  int64_t ep;
  int64_t pp;
  int64_t dp;
  Thrift thrift = Thrift::none;

  /// A step's time in whole micro-batches' on one rank, with the pipeline's bubble and without traffic.
  double time(const TrainSettings& train) const {
    const int64_t turns = train.global_batch / (train.micro_batch * dp) + pp - 1;
    const int64_t passes = thrift == Thrift::recomputes ? 4 : 3;
    return static_cast<double>(turns * passes) / static_cast<double>(3 * tp * cp * pp);
  }
};

std::vector<int64_t> falling_divisors_of(int64_t number) {
  std::vector<int64_t> divisors = divisors_of(number);
  std::ranges::reverse(divisors);
  return divisors;
}

/// Those that divide every batch, with the given tp, cp and ep or else with any others, the fastest first.
std::vector<Candidate> candidates_of(const Settings& settings, int64_t most_ranks, bool same_splits) {
  const ParallelSettings& given = settings.parallel;
  int64_t micro_batches = 0;
  for (const int64_t batch : batch_sizes(settings.train))
    micro_batches = std::gcd(micro_batches, batch / settings.train.micro_batch);
  const std::vector<int64_t> data_degrees = falling_divisors_of(micro_batches);

  std::vector<Candidate> candidates;
  const auto add = [&](int64_t tp, int64_t cp, int64_t ep) {
    for (int64_t pp = given.pp; pp > 0; --pp) {
      for (const int64_t dp : data_degrees) {
        if (dp > given.dp || tp * cp * pp * dp > most_ranks || dp * cp % ep != 0) continue;
        for (const Thrift thrift : {Thrift::none, Thrift::shards, Thrift::recomputes})
          candidates.push_back({tp, cp, ep, pp, dp, thrift});
      }
    }
  };
  for (const int64_t tp : falling_divisors_of(given.tp)) {
    for (const int64_t cp : falling_divisors_of(given.cp)) {
      for (const int64_t ep : falling_divisors_of(given.ep)) {
        if ((tp == given.tp && cp == given.cp && ep == given.ep) == same_splits) add(tp, cp, ep);
      }
    }
  }
  std::ranges::stable_sort(candidates, {}, [&](const Candidate& each) { return each.time(settings.train); });
  return candidates;
}

/// The user's settings in a candidate's layout, and the `--set`s that say so.
struct Variant {
  Variant(Settings given, const Candidate& candidate) : settings(std::move(given)) {
    ParallelSettings& parallel = settings.parallel;
    if (candidate.pp != parallel.pp) balance_stages();
    change("parallel.dp", parallel.dp.value(), candidate.dp);
    change("parallel.pp", parallel.pp, candidate.pp);
    change("parallel.tp", parallel.tp, candidate.tp);
    change("parallel.cp", parallel.cp, candidate.cp);
    change("parallel.ep", parallel.ep, candidate.ep);
    mend_schedule();

    const int64_t holders = candidate.dp * candidate.cp;
    if (candidate.thrift >= Thrift::shards && holders > 1) {
      change("parallel.zero", parallel.zero, 3);
      change("parallel.zero_group", parallel.zero_group, 0);
      change("parallel.keep_weights", parallel.keep_weights, false);
      change("parallel.keep_gradients", parallel.keep_gradients, false);
    }
    int64_t group = parallel.zero_group;
    while (group > 0 && holders % group != 0) --group;
    change("parallel.zero_group", parallel.zero_group, group);
    if (candidate.thrift == Thrift::recomputes &&
        settings.train.recompute != TrainSettings::Recompute::full) {
      settings.train.recompute = TrainSettings::Recompute::full;
      sets.emplace_back("train.recompute=full");
    }
  }

  template <class Value>
  void change(std::string_view key, Value& field, std::type_identity_t<Value> value) {
    if (std::exchange(field, value) != value) sets.push_back(fmt::format("{}={}", key, value));
  }

  void balance_stages() {
    if (!std::exchange(settings.parallel.stage_layers, {}).empty())
      sets.emplace_back("parallel.stage_layers=[]");
  }

  void mend_schedule() {
    ParallelSettings& parallel = settings.parallel;
    const auto suits = [&](int64_t batch) {
      return !objection_to(pipeline_of(parallel), batch / (settings.train.micro_batch * parallel.dp.value()));
    };
    if (std::ranges::all_of(batch_sizes(settings.train), suits)) return;
    parallel.schedule = ScheduleKind::one_f_one_b;
    sets.push_back(fmt::format("parallel.schedule={}", name_of(parallel.schedule)));
    change("parallel.stages_per_rank", parallel.stages_per_rank, 1);
    balance_stages();
  }

  Settings settings;
  std::vector<std::string> sets;
};

bool holds_its_ranks(std::span<const Host> hosts, const Mesh& mesh, std::span<const int64_t> bytes) {
  int64_t rank = 0;
  return std::ranges::all_of(hosts, [&](const Host& host) {
    int64_t needed = 0;
    for (const int64_t end = rank + host.ranks; rank < end; ++rank)
      needed += bytes[static_cast<size_t>(mesh.coordinate(rank, mesh.pipeline()))];
    return needed <= host.memory_bytes;
  });
}

/// Ranks that share sums stay together as they were at home, if there is room for that.
std::optional<Hosts> seat(const ParallelSettings& parallel, std::span<const int64_t> bytes,
                          std::span<const Host> home, std::span<const Host> room) {
  Hosts seats(room.begin(), room.end());
  for (Host& host : seats) host.ranks = std::min(host.ranks, host.memory_bytes / std::ranges::min(bytes));
  const Mesh mesh = mesh_of(parallel, std::nullopt);
  for (const int64_t grain : {std::gcd(ranks_sharing_sums(parallel), home.front().ranks), int64_t{1}}) {
    std::optional<Hosts> hosts = place(mesh.ranks(), seats, grain);
    if (hosts && holds_its_ranks(*hosts, mesh, bytes)) return hosts;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Arrangement> arrange(Settings settings, std::span<const Host> home, std::span<const Host> room,
                                   const MemoryRule& memory) {
  ParallelSettings& given = settings.parallel;
  given.dp = ranks_on(home) / given.ranks_per_copy();
  for (const bool same_splits : {true, false}) {
    std::optional<Arrangement> fastest;
    std::set<std::vector<std::string>> weighed;
    for (const Candidate& candidate : candidates_of(settings, ranks_on(room), same_splits)) {
      if (weighed.size() == layouts_weighed_limit) break;
      Variant variant(settings, candidate);
      if (!weighed.insert(variant.sets).second) continue;
      const std::vector<int64_t> bytes = memory(variant.settings);
      if (bytes.empty()) continue;
      const std::optional<Hosts> hosts = seat(variant.settings.parallel, bytes, home, room);
      if (!hosts) continue;
      Arrangement found{*hosts, std::move(variant.sets),
                        same_bits(given, home, variant.settings.parallel, *hosts)};
      if (found.keeps_bits || !settings.train.exact || !same_splits) return found;
      if (!fastest) fastest = std::move(found);
    }
    if (fastest) return fastest;
  }
  return std::nullopt;
}

}  // namespace lockstep::launch
