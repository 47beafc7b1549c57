#include "launch/standings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace lockstep::launch {
namespace {

constexpr int silences_tolerated = 2;

}  // namespace

Standings::Standings(const Hosts& hosts, Log& log) : log_(log) {
  members_.reserve(hosts.size());
  for (const Host& host : hosts) members_.push_back({host});
}

void Standings::hear(std::span<const Answer> answers, std::string_view mark) {
  if (typical_.build.empty()) choose_build(answers, mark);
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    const std::string objection = objection_to(answers[i], mark);
    if (objection.empty() != member.objection.empty()) {
      if (objection.empty()) log_.note(fmt::format("launch   {} is back", member.host.name));
      if (!objection.empty()) log_.warn(fmt::format("{} {}", member.host.name, objection));
    }
    member.objection = objection;
    member.host.memory_bytes = answers[i].memory_bytes;
  }
}

void Standings::choose_build(std::span<const Answer> answers, std::string_view mark) {
  std::map<std::string, int64_t> ranks_with;
  int64_t most = 0;
  for (size_t i = 0; i < members_.size(); ++i) {
    const Answer& answer = answers[i];
    if (!answer.failure.empty() || answer.mark != mark) continue;
    if (const int64_t ranks = ranks_with[answer.build] += members_[i].host.ranks; ranks > most) {
      most = ranks;
      typical_ = answer;
    }
  }
}

std::string Standings::objection_to(const Answer& answer, std::string_view mark) const {
  if (!answer.failure.empty()) return "does not answer: " + answer.failure;
  if (answer.mark != mark) return "does not see the run's folder, which must be shared, under the same path";
  if (answer.build != typical_.build)
    return fmt::format("would round differently: it has {}, and the others have {}", answer.build,
                       typical_.build);
  return "";
}

bool Standings::blame(std::span<const Host> attempt, std::span<const Fault> faults, bool has_gained) {
  bool changed = false;
  std::set<Member*> silent;
  for (const Fault& fault : faults) {
    const Member* const reporter = member_with(attempt, fault.reporter);
    for (const int64_t rank : fault.ranks) {
      Member* const member = member_with(attempt, rank);
      if (!member || !reporter) continue;
      if (fault.kind == Fault::Kind::corrupt) {
        changed |= distrust(*member, Trust::corrupts, fmt::format("computed wrongly, as rank {}", rank));
      } else if (reporter->objection.empty()) {
        silent.insert(member);
      }
    }
  }
  for (Member* const member : silent) {
    if (++member->times_silent <= silences_tolerated) continue;
    changed |=
        distrust(*member, Trust::unreliable, fmt::format("fell silent {} times", member->times_silent));
  }
  for (Member& member : members_) {
    const bool has_served = std::ranges::count(attempt, member.host.name, &Host::name) > 0;
    if (has_gained && has_served && !silent.contains(&member))
      member.times_silent = std::max(0, member.times_silent - 1);
    if (std::exchange(member.is_aside, false) && has_gained && !has_served)
      changed |= distrust(member, Trust::unreliable, "was left out, and then the run went on");
  }
  return changed;
}

void Standings::set_aside(std::span<const Host> hosts) {
  for (Member& member : members_)
    member.is_aside = std::ranges::count(hosts, member.host.name, &Host::name) > 0;
}

Standings::Member* Standings::member_with(std::span<const Host> attempt, int64_t rank) {
  const Host* const host = host_of(attempt, rank);
  if (!host) return nullptr;
  return &*std::ranges::find(members_, host->name, [](const Member& member) { return member.host.name; });
}

bool Standings::distrust(Member& member, Trust trust, std::string_view reason) {
  if (member.trust >= trust) return false;
  member.trust = trust;
  log_.warn(fmt::format("{} {}: it is used again only if the run cannot go on without it", member.host.name,
                        reason));
  return true;
}

std::vector<Hosts> Standings::choices() const {
  std::vector<Hosts> choices;
  Hosts hosts;
  for (const Trust trust : {Trust::whole, Trust::unreliable, Trust::corrupts}) {
    const size_t before = hosts.size();
    for (const Member& member : members_) {
      const Trust own = member.is_aside ? std::max(member.trust, Trust::unreliable) : member.trust;
      if (member.objection.empty() && own == trust) hosts.push_back(member.host);
    }
    if (hosts.size() > before) choices.push_back(hosts);
  }
  return choices;
}

}  // namespace lockstep::launch
