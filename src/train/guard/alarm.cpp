#include "train/guard/alarm.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/transport.hpp"

namespace lockstep {
namespace {

std::string verdict_on(const Suspects& suspects) {
  const std::vector<int64_t>& ranks = suspects.ranks;
  if (ranks.empty()) return "With train.verify_every = 1, Lockstep can tell which rank is at fault";
  if (ranks.size() == 1) {
    return suspects.are_certain
               ? fmt::format("Rank {} is at fault: take its device out of use", ranks.front())
               : fmt::format("Test the device of rank {}", ranks.front());
  }
  constexpr size_t most_listed = 16;
  const std::string list =
      fmt::format("{}{}", fmt::join(std::span(ranks).first(std::min(ranks.size(), most_listed)), ", "),
                  ranks.size() > most_listed ? fmt::format(" and {} more", ranks.size() - most_listed) : "");
  return suspects.are_certain ? fmt::format("Ranks {} are at fault: take their devices out of use", list)
                              : fmt::format("The fault is with one of ranks {}: test their devices", list);
}

}  // namespace

void raise_corruption_alarm(int64_t step, std::string_view finding, const Suspects& suspects) {
  throw RankLost(
      fmt::format("silent corruption at step {}: {}. {}. This step was not saved, and the same command "
                  "continues from the last checkpoint.",
                  step, finding, verdict_on(suspects)),
      suspects.are_certain ? suspects.ranks : std::vector<int64_t>{});
}

}  // namespace lockstep
