#include "compile/transfers/collective_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"

namespace lockstep::transfers {
namespace {

using Grid = std::vector<std::vector<int64_t>>;

Grid single_column(size_t members) {
  Grid grid;
  for (size_t member = 0; member < members; ++member) grid.push_back({static_cast<int64_t>(member)});
  return grid;
}

Transfer addition(int64_t from, int64_t to, int64_t shard, std::span<const int64_t> bounds) {
  return {from, to, {bounds[shard], bounds[shard + 1]}, true};
}

/// Shard i starts at member i + 1, and collects an addend at each stop on its way round to member i.
CollectivePlan ring_reduce_scatter(std::span<const int64_t> bounds) {
  const int64_t members = std::ssize(bounds) - 1;
  CollectivePlan plan(members - 1);
  for (int64_t step = 0; step < members - 1; ++step) {
    for (int64_t from = 0; from < members; ++from) {
      plan[step].push_back(
          addition(from, (from + 1) % members, (from + members - 1 - step) % members, bounds));
    }
  }
  return plan;
}

/// Each member first sums, over its row, the shards of its whole column; then its own, over that column.
CollectivePlan grid_reduce_scatter(const Grid& grid, std::span<const int64_t> bounds) {
  Step along_rows;
  Step down_columns;
  for (const std::vector<int64_t>& row : grid) {
    for (size_t column = 0; column < row.size(); ++column) {
      for (const std::vector<int64_t>& owners : grid) {
        const int64_t owner = owners[column];
        for (const int64_t from : row) along_rows.push_back(addition(from, row[column], owner, bounds));
        down_columns.push_back(addition(row[column], owner, owner, bounds));
      }
    }
  }
  return {along_rows, down_columns};
}

/// A shard spreads from its owner along the paths by which its addends came.
CollectivePlan reversed_as_gather(CollectivePlan plan) {
  std::ranges::reverse(plan);
  for (Step& step : plan) {
    for (Transfer& transfer : step) transfer = {transfer.to, transfer.from, transfer.bytes, false};
  }
  return plan;
}

void tidy(CollectivePlan& plan) {
  for (Step& step : plan) {
    std::erase_if(step, [](const Transfer& t) { return t.from == t.to || t.bytes.empty(); });
    std::ranges::stable_sort(step, {}, [](const Transfer& t) { return std::pair(t.from, t.to); });
  }
  std::erase_if(plan, [](const Step& step) { return step.empty(); });
}

}  // namespace

CollectivePlan plan_collective(Kind kind, Algorithm algorithm, std::span<const int64_t> bounds,
                               std::span<const int64_t> nodes) {
  LOCKSTEP_CHECK(!nodes.empty() && bounds.size() == nodes.size() + 1, "{} bounds for {} members",
                 bounds.size(), nodes.size());
  const Grid grid = algorithm == Algorithm::two_level ? node_grid(nodes) : single_column(nodes.size());
  const CollectivePlan reducing =
      algorithm == Algorithm::ring ? ring_reduce_scatter(bounds) : grid_reduce_scatter(grid, bounds);
  CollectivePlan plan;
  if (kind != Kind::all_gather) plan = reducing;
  if (kind != Kind::reduce_scatter) std::ranges::move(reversed_as_gather(reducing), std::back_inserter(plan));
  tidy(plan);
  return plan;
}

Grid node_grid(std::span<const int64_t> nodes) {
  Grid grid;
  std::map<int64_t, size_t> row_of_node;
  for (int64_t member = 0; member < std::ssize(nodes); ++member) {
    const auto [entry, is_new] = row_of_node.emplace(nodes[member], grid.size());
    if (is_new) grid.emplace_back();
    grid[entry->second].push_back(member);
  }
  const bool even = std::ranges::all_of(grid, [&](const auto& row) { return row.size() == grid[0].size(); });
  return even && grid.size() > 1 ? grid : single_column(nodes.size());
}

void split_evenly(int64_t bytes, int64_t element_bytes, std::span<int64_t> bounds) {
  const int64_t shards = std::ssize(bounds) - 1;
  bounds[0] = 0;
  for (int64_t i = 0; i < shards; ++i) {
    bounds[i + 1] = part_of({0, bytes / element_bytes}, shards, i).end * element_bytes;
  }
}

void split_for_all_reduce(int64_t bytes, int64_t element_bytes, std::span<int64_t> bounds) {
  // Up to here an all-reduce costs by the message, so one member sums all of it: 2N messages rather than 2N².
  constexpr int64_t small_bytes = 256;
  split_evenly(bytes, element_bytes, bounds);
  if (bytes <= small_bytes) std::ranges::fill(bounds.subspan(1), bytes);
}

Traffic traffic_of(const CollectivePlan& plan, std::span<const int64_t> nodes) {
  Traffic traffic{std::vector<int64_t>(nodes.size())};
  std::map<int64_t, int64_t> leaving;
  for (const Step& step : plan) {
    for (const auto& [from, to, bytes, adds] : step) {
      traffic.sent_by_member[from] += bytes.size();
      if (nodes[from] == nodes[to]) continue;
      leaving[nodes[from]] += bytes.size();
      traffic.most_leaving_a_node = std::max(traffic.most_leaving_a_node, leaving[nodes[from]]);
    }
  }
  return traffic;
}

std::string listing_of(const CollectivePlan& plan, std::span<const int64_t> nodes) {
  const size_t width = std::to_string(nodes.size() - 1).size();
  std::string text;
  size_t count = 0;
  for (size_t step = 0; step < plan.size(); ++step) {
    text += fmt::format("step {}\n", step + 1);
    for (const auto& [from, to, bytes, adds] : plan[step]) {
      text += fmt::format("  {:>{}} -> {:<{}}  {:4}  {:>10}  [{}, {}){}\n", from, width, to, width,
                          adds ? "add" : "copy", format_bytes(bytes.size()), bytes.begin, bytes.end,
                          nodes[from] == nodes[to] ? "" : "  across nodes");
    }
    count += plan[step].size();
  }
  const Traffic traffic = traffic_of(plan, nodes);
  const std::vector<int64_t>& sent = traffic.sent_by_member;
  return text + fmt::format(
                    "steps                     {}\n"
                    "transfers                 {}\n"
                    "sent in all               {}\n"
                    "sent by the busiest rank  {}\n"
                    "leaving the busiest node  {}\n",
                    plan.size(), count, format_bytes(std::reduce(sent.begin(), sent.end())),
                    format_bytes(std::ranges::max(sent)), format_bytes(traffic.most_leaving_a_node));
}

}  // namespace lockstep::transfers
