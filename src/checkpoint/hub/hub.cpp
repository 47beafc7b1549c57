#include "checkpoint/hub/hub.hpp"

#include <fmt/ranges.h>

#include <set>
#include <vector>

#include "checkpoint/hub/cache.hpp"
#include "checkpoint/hub/file_names.hpp"
#include "checkpoint/hub/remote.hpp"

namespace lockstep {
namespace {

/// Says what a snapshot has of a file, perhaps after fetching it.
using ObtainFile = std::function<Presence(std::string_view name)>;

/// The files of a snapshot about which nothing is known.
struct SnapshotGaps {
  std::string needed{};  ///< The first that Lockstep would read.
  std::vector<std::string_view> passed_on{};
};

std::string_view essential_file(HubFiles files) {
  return files == HubFiles::tokenizer ? hub_file::tokenizer : hub_file::config;
}

/// The first that is unknown, if any is.
std::string obtain_weights(const HubId& id, const Path& snapshot, const ObtainFile& obtain) {
  const Presence single = obtain(hub_file::weights);
  if (single == Presence::cached) return "";
  const Presence index = obtain(hub_file::index);
  if (index == Presence::absent && single == Presence::absent) {
    refuse(
        "{}: it has neither {} nor {}. Lockstep reads no pickle weights, such as pytorch_model.bin: convert "
        "them by loading the model in transformers and calling save_pretrained, or set model.init = "
        "\"random\".",
        id.text(), hub_file::weights, hub_file::index);
  }
  if (index != Presence::cached)
    return std::string(single == Presence::unknown ? hub_file::weights : hub_file::index);
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : read_weight_map(snapshot / hub_file::index)) shards.insert(shard);
  for (const std::string& shard : shards) {
    const Presence presence = obtain(shard);
    if (presence == Presence::unknown) return shard;
    if (presence == Presence::absent) {
      refuse("{}: its {} names {}, which it does not have. Use another revision.", id.text(), hub_file::index,
             shard);
    }
  }
  return "";
}

/// The needed files come last, so a fetch that was cut short always lacks one of them.
SnapshotGaps obtain_all(const HubId& id, HubFiles files, const Path& snapshot, const ObtainFile& obtain) {
  SnapshotGaps gaps;
  for (const std::string_view name : hub_file::passed_on) {
    if (obtain(name) == Presence::unknown) gaps.passed_on.push_back(name);
  }
  for (const std::string_view name : {hub_file::config, hub_file::tokenizer_config, hub_file::tokenizer}) {
    const Presence presence = obtain(name);
    if (presence == Presence::unknown) return {std::string(name)};
    if (presence == Presence::absent && name == essential_file(files)) {
      refuse("{}: the repository has no {}. Name one in the format of transformers.", id.text(), name);
    }
  }
  if (files == HubFiles::with_weights) gaps.needed = obtain_weights(id, snapshot, obtain);
  return gaps;
}

SnapshotGaps gaps_in_cache(const HubId& id, HubFiles files, const RepositoryCache& cache,
                           const std::string& commit) {
  return obtain_all(id, files, cache.snapshot(commit),
                    [&](std::string_view name) { return cache.presence_of(commit, name); });
}

Path fetch_snapshot(const HubId& id, HubFiles files, const RepositoryCache& cache,
                    const HubSettings& settings, Log& log) {
  if (is_commit(id.revision)) {
    const SnapshotGaps gaps = gaps_in_cache(id, files, cache, id.revision);
    if (gaps.needed.empty() && gaps.passed_on.empty()) return cache.snapshot(id.revision);
  }
  Remote remote(id, settings, log);
  const std::string commit = remote.resolve(essential_file(files)).commit;
  obtain_all(id, files, cache.snapshot(commit), [&](std::string_view name) {
    if (const Presence known = cache.presence_of(commit, name); known != Presence::unknown) return known;
    const std::optional<RemoteFile> file = remote.find(commit, name);
    if (!file) {
      cache.record_absence(commit, name);
      return Presence::absent;
    }
    cache.add(*file, [&](const Path& partial) { remote.download(*file, partial); }, log);
    return Presence::cached;
  });
  // Only now, so that an update that fails leaves the earlier snapshot in use.
  cache.record_revision(id.revision, commit);
  return cache.snapshot(commit);
}

/// `obstacle` says why the hub is of no use, and what to do about that.
Path cached_snapshot(const HubId& id, HubFiles files, const RepositoryCache& cache, std::string_view obstacle,
                     Log& log) {
  const std::optional<std::string> commit = cache.commit_of(id.revision);
  if (!commit) refuse("{}", obstacle);
  const SnapshotGaps gaps = gaps_in_cache(id, files, cache, *commit);
  if (!gaps.needed.empty())
    refuse("{} The copy in {} lacks {}.", obstacle, cache.snapshot(*commit).string(), gaps.needed);
  if (!gaps.passed_on.empty()) {
    log.warn(fmt::format("{}: only the hub can tell whether it has {}, so checkpoints and exports go without",
                         id.text(), fmt::join(gaps.passed_on, ", ")));
  }
  return cache.snapshot(*commit);
}

}  // namespace

Path fetch_from_hub(const HubId& id, HubFiles files, const HubSettings& settings, Log& log) {
  LOCKSTEP_CHECK(parse_hub_id(id.text()) == id, "{} is no hub id", id.text());
  const RepositoryCache cache(settings.cache, id.repository);
  if (settings.offline) {
    return cached_snapshot(
        id, files, cache,
        fmt::format(
            "{}: there is no whole copy in {}, and HF_HUB_OFFLINE forbids a download. Unset it for one run.",
            id.text(), settings.cache.string()),
        log);
  }
  try {
    return fetch_snapshot(id, files, cache, settings, log);
  } catch (const HubFault& fault) {
    Path snapshot = cached_snapshot(id, files, cache, fault.what(), log);
    log.warn(fmt::format("{} Going on with the copy in {}", fault.what(), snapshot.string()));
    return snapshot;
  }
}

}  // namespace lockstep
