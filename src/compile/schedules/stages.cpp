#include "compile/schedules/stages.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.hpp"

namespace lockstep {
namespace {

constexpr int64_t squared(int64_t value) { return value * value; }

/// Running totals of the costs as integers, so that equal layers tie exactly. The last is about 2^30, so
/// sums of squares fit.
std::vector<int64_t> running_totals(std::span<const double> costs) {
  int exponent = 0;
  std::frexp(std::accumulate(costs.begin(), costs.end(), 0.0), &exponent);
  std::vector<int64_t> totals(costs.size() + 1);
  for (size_t i = 0; i < costs.size(); ++i) {
    LOCKSTEP_CHECK(std::isfinite(costs[i]) && costs[i] >= 0, "section {} costs {}", i, costs[i]);
    totals[i + 1] = totals[i] + std::llround(std::ldexp(costs[i], 30 - exponent));
  }
  return totals;
}

/// Finds the bounds of the stages: stage s has the sections from bound s up to bound s + 1.
class StageCutter {
 public:
  StageCutter(std::span<const double> costs, const PipelineShape& shape)
      : totals_(running_totals(costs)), sections_(std::ssize(costs)), stages_(stage_count(shape)) {
    find_limit();
    cut_evenly();
    even_out_ranks(shape);
  }

  Range stage(int64_t index) const { return {bounds_[index], bounds_[index + 1]}; }

 private:
  int64_t cost_of(Range sections) const { return totals_[sections.end] - totals_[sections.begin]; }

  /// Where a stage from `begin` must end, to cost at most `limit`.
  int64_t farthest_end(int64_t begin, int64_t limit) const {
    return std::ranges::upper_bound(totals_, totals_[begin] + limit) - totals_.begin() - 1;
  }

  void find_limit() {
    for (int64_t high = totals_.back(); limit_ < high;) {
      const int64_t middle = std::midpoint(limit_, high);
      int64_t end = 0;
      for (int64_t i = 0; i < stages_; ++i) end = farthest_end(end, middle);
      if (end == sections_) {
        high = middle;
      } else {
        limit_ = middle + 1;
      }
    }
  }

  /// The least sum of squared costs, among the cuts within the limit. On a tie the later stage is the
  /// larger, since earlier stages keep more activations.
  void cut_evenly() {
    std::vector<int64_t> squares(sections_ + 1);  // Of the stages so far, by where they end.
    std::vector<std::vector<int32_t>> begins(stages_, std::vector<int32_t>(sections_ + 1));
    Range ends{0, 1};
    for (int64_t index = 0; index < stages_; ++index) {
      const Range starts = ends;
      ends = {index + 1,
              std::min(farthest_end(starts.end - 1, limit_), sections_ - (stages_ - 1 - index)) + 1};
      squares = with_another_stage(squares, starts, ends, begins[index]);
    }
    bounds_.assign(stages_ + 1, sections_);
    for (int64_t index = stages_ - 1; index >= 0; --index) bounds_[index] = begins[index][bounds_[index + 1]];
  }

  /// The best beginning never moves back as the end moves on, so that of a middle end halves the search.
  std::vector<int64_t> with_another_stage(std::span<const int64_t> squares, Range all_starts, Range all_ends,
                                          std::span<int32_t> begins) const {
    std::vector<int64_t> best(squares.size(), std::numeric_limits<int64_t>::max());
    std::vector<std::pair<Range, Range>> searches{{all_starts, all_ends}};
    while (!searches.empty()) {
      const auto [starts, ends] = searches.back();
      searches.pop_back();
      const int64_t end = ends.begin + ends.size() / 2;
      for (int64_t begin = std::min(starts.end, end) - 1; begin >= starts.begin; --begin) {
        const int64_t cost = totals_[end] - totals_[begin];
        if (cost > limit_) break;
        if (squares[begin] + cost * cost > best[end]) continue;
        best[end] = squares[begin] + cost * cost;
        begins[end] = static_cast<int32_t>(begin);
      }
      if (ends.begin < end) searches.push_back({{starts.begin, begins[end] + 1}, {ends.begin, end}});
      if (end + 1 < ends.end) searches.push_back({{begins[end], starts.end}, {end + 1, ends.end}});
    }
    return best;
  }

  void even_out_ranks(const PipelineShape& shape) {
    holders_.resize(stages_);
    loads_.assign(shape.ranks, 0);
    for (int64_t index = 0; index < stages_; ++index) {
      // A DualPipe rank holds the same two stages as its mirror image, so one stands for both.
      holders_[index] = shape.kind == ScheduleKind::dualpipe ? std::min(index, stages_ - 1 - index)
                                                             : rank_of_stage(shape, index);
      loads_[holders_[index]] += cost_of(stage(index));
    }
    for (bool moved = stages_ > 1; moved;) {
      moved = false;
      for (int64_t from = 0; from < stages_; ++from) {
        for (int64_t to = stages_ - 1; to >= 0; --to) {
          if (may_gain(from, to) && try_move(from, to)) moved = true;
        }
      }
    }
  }

  /// Whether `to`, and its rank, are lighter by a section like the one that `from` would give up.
  bool may_gain(int64_t from, int64_t to) const {
    const int64_t gap = loads_[holders_[from]] - loads_[holders_[to]];
    if (gap <= 0 || stage(from).size() == 1) return false;
    const int64_t section = from < to ? bounds_[from + 1] - 1 : bounds_[from];
    const int64_t cost = cost_of({section, section + 1});
    return gap > cost && cost_of(stage(from)) - cost_of(stage(to)) >= cost;
  }

  /// Takes a section from one stage and gives one to another, shifting those between, if that evens out
  /// the ranks and the stages lose nothing.
  bool try_move(int64_t from, int64_t to) {
    const int64_t first = std::min(from, to);
    const int64_t last = std::max(from, to);
    std::vector<int64_t> bounds = bounds_;
    for (int64_t index = first + 1; index <= last; ++index) bounds[index] += from < to ? -1 : 1;
    std::vector<int64_t> loads = loads_;
    int64_t stage_change = 0;
    int64_t rank_change = 0;
    for (int64_t index = first; index <= last; ++index) {
      const int64_t before = cost_of(stage(index));
      const int64_t after = cost_of({bounds[index], bounds[index + 1]});
      if (after > limit_) return false;
      int64_t& load = loads[holders_[index]];
      stage_change += squared(after) - squared(before);
      rank_change += squared(load + after - before) - squared(load);
      load += after - before;
    }
    if (stage_change > 0 || rank_change >= 0) return false;
    bounds_ = std::move(bounds);
    loads_ = std::move(loads);
    return true;
  }

  std::vector<int64_t> totals_;
  int64_t sections_;
  int64_t stages_;
  int64_t limit_ = 0;  ///< The least that the busiest stage can cost.
  std::vector<int64_t> bounds_;
  std::vector<int64_t> holders_;  ///< Each stage's rank.
  std::vector<int64_t> loads_;    ///< Each rank's total.
};

}  // namespace

std::vector<Range> balanced_stages(std::span<const double> section_costs, const PipelineShape& shape) {
  const int64_t count = stage_count(shape);
  LOCKSTEP_CHECK(count >= 1 && count <= std::ssize(section_costs), "{} stages for {} sections", count,
                 section_costs.size());
  const StageCutter cutter(section_costs, shape);
  std::vector<Range> stages(count);
  for (int64_t index = 0; index < count; ++index) stages[index] = cutter.stage(index);
  return stages;
}

}  // namespace lockstep
