#include "compile/schedules/drawing.hpp"

#include <cmath>
#include <set>

#include "base/error.hpp"

namespace lockstep {
namespace {

std::array<std::string, 2> summary_lines(ScheduleKind kind, const Schedule& schedule,
                                         const Timeline& timeline) {
  return {fmt::format("{}; ranks: {}, stages: {}, micro-batches: {}", name_of(kind), schedule.actions.size(),
                      schedule.stages.size(), schedule.micro_batches),
          fmt::format("bubble: {:g}, idle: {:g} of {:g} ({:.1f}%), peak activations: {:g}", timeline.bubble,
                      timeline.idle(), timeline.step_time, 100 * timeline.idle() / timeline.step_time,
                      timeline.peak_activations)};
}

double shortest_action(const Timeline& timeline) {
  double shortest = timeline.step_time;
  for (const std::vector<Interval>& intervals : timeline.actions) {
    for (const Interval& interval : intervals) shortest = std::min(shortest, interval.end - interval.start);
  }
  LOCKSTEP_CHECK(shortest > 0, "an action that takes no time cannot be drawn");
  return shortest;
}

std::set<size_t> stages_in(std::span<const Action> actions) {
  std::set<size_t> stages;
  for (const Action& action : actions) stages.insert(action.stage);
  return stages;
}

std::string label_of(const Action& action) {
  return fmt::format("{}{}", name_of(action.work), action.micro_batch);
}

/// The fewest columns for the shortest action with which every label fits, with a space after it.
int64_t columns_of_shortest(const Schedule& schedule, const Timeline& timeline, double shortest) {
  double columns = 1;
  for (size_t rank = 0; rank < schedule.actions.size(); ++rank) {
    for (size_t i = 0; i < schedule.actions[rank].size(); ++i) {
      const auto [start, end] = timeline.actions[rank][i];
      const auto needed = static_cast<double>(label_of(schedule.actions[rank][i]).size() + 1);
      columns = std::max(columns, needed * shortest / (end - start));
    }
  }
  return static_cast<int64_t>(std::ceil(columns - 1e-6));
}

/// One stage of one rank, from the first column to the last.
struct GridRow {
  std::string heading;
  std::string cells;
};

std::vector<GridRow> grid_rows(const Schedule& schedule, const Timeline& timeline, double columns_per_time) {
  const auto column_at = [&](double time) { return static_cast<size_t>(time * columns_per_time + 1e-6); };
  std::vector<GridRow> rows;
  for (size_t rank = 0; rank < schedule.actions.size(); ++rank) {
    std::string heading = fmt::format("rank {:<2}", rank);
    for (const size_t stage : stages_in(schedule.actions[rank])) {
      std::string cells(column_at(timeline.step_time), '.');
      for (size_t i = 0; i < schedule.actions[rank].size(); ++i) {
        const Action& action = schedule.actions[rank][i];
        const size_t begin = column_at(timeline.actions[rank][i].start);
        const size_t size = column_at(timeline.actions[rank][i].end) - begin;
        if (action.stage == stage) {
          cells.replace(begin, size, fmt::format("{:-<{}} ", label_of(action), size - 1));
        } else if (cells[begin] == '.') {
          cells.replace(begin, size, size, ' ');
        }
      }
      rows.push_back({fmt::format("{:<7} stage {:<2} ", heading, stage), std::move(cells)});
      heading.clear();
    }
  }
  return rows;
}

/// About `size` of a row's cells from `begin`. A label that the edge would cut stays whole where it starts.
std::string band_of(const std::string& cells, size_t begin, size_t size) {
  const auto past_label = [&](size_t column) {
    const auto in_label = [&](size_t i) { return cells[i] != ' ' && cells[i] != '.' && cells[i] != '-'; };
    while (column > 0 && column < cells.size() && in_label(column - 1) && in_label(column)) ++column;
    return column;
  };
  const size_t first = past_label(begin);
  std::string band = std::string(first - begin, '-') + cells.substr(first, past_label(begin + size) - first);
  band.erase(band.find_last_not_of(' ') + 1);
  return band;
}

constexpr double svg_left = 56;
constexpr double svg_top = 56;
constexpr double svg_row = 30;
constexpr double svg_gap = 4;
constexpr double svg_least_width = 840;

std::string_view colour_of(Action::Work work) {
  switch (work) {
    case Action::Work::forward: return "#56b4e9";
    case Action::Work::backward: return "#e69f00";
    case Action::Work::weights: return "#2fb68e";
    case Action::Work::backward_and_weights: return "#cc79a7";
  }
  LOCKSTEP_UNREACHABLE("unknown kind of work");
}

std::string svg_box(double x, double y, double width, double height, std::string_view colour,
                    double opacity = 1) {
  return fmt::format(R"(<rect x="{:.1f}" y="{:g}" width="{:.1f}" height="{:g}" fill="{}"{}/>)", x, y, width,
                     height, colour, opacity < 1 ? fmt::format(R"( opacity="{:.2f}")", opacity) : "");
}

std::string svg_text(double x, double y, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:g}\"{}>{}</text>\n", x, y, attributes, text);
}

std::string svg_actions(std::span<const Action> actions, std::span<const Interval> intervals, double top,
                        double scale) {
  const std::set<size_t> stages = stages_in(actions);
  std::string svg;
  for (size_t i = 0; i < actions.size(); ++i) {
    const bool is_lower_half = i > 0 && actions[i - 1].paired;
    const double height = actions[i].paired || is_lower_half ? svg_row / 2 : svg_row;
    const double x = svg_left + intervals[i].start * scale;
    const double y = is_lower_half ? top + height : top;
    const double width = (intervals[i].end - intervals[i].start) * scale - 1;
    const auto place =
        static_cast<double>(std::distance(stages.begin(), stages.upper_bound(actions[i].stage)));
    svg +=
        svg_box(x, y, width, height, colour_of(actions[i].work), place / static_cast<double>(stages.size()));
    svg += svg_text(x + width / 2, y + height / 2 + 4, std::to_string(actions[i].micro_batch));
  }
  return svg;
}

std::string svg_legend(double top, bool has_shades) {
  constexpr std::array<std::pair<Action::Work, std::string_view>, 4> entries{
      {{Action::Work::forward, "F: forward"},
       {Action::Work::backward, "B: input gradients"},
       {Action::Work::weights, "W: weight gradients"},
       {Action::Work::backward_and_weights, "B and W"}}};
  std::string svg;
  double x = svg_left;
  for (const auto& [work, meaning] : entries) {
    svg += svg_box(x, top, 12, 12, colour_of(work)) + svg_text(x + 16, top + 10, meaning);
    x += 36 + 6 * static_cast<double>(meaning.size());
  }
  return svg + svg_text(x, top + 10,
                        has_shades ? "Numbers are micro-batches. Paler is an earlier stage."
                                   : "Numbers are micro-batches.");
}

}  // namespace

std::string_view name_of(Action::Work work) {
  switch (work) {
    case Action::Work::forward: return "F";
    case Action::Work::backward: return "B";
    case Action::Work::weights: return "W";
    case Action::Work::backward_and_weights: return "BW";
  }
  LOCKSTEP_UNREACHABLE("unknown kind of work");
}

std::string summary_of(ScheduleKind kind, const Schedule& schedule, const Timeline& timeline) {
  const auto [title, figures] = summary_lines(kind, schedule, timeline);
  return fmt::format("{}\n{}\n", title, figures);
}

std::string grid_of(ScheduleKind kind, const Schedule& schedule, const Timeline& timeline, int64_t columns) {
  const double shortest = shortest_action(timeline);
  const int64_t cell = columns_of_shortest(schedule, timeline, shortest);
  const std::vector<GridRow> rows = grid_rows(schedule, timeline, static_cast<double>(cell) / shortest);
  // A cell is spare, for a label that hangs over the edge.
  const size_t band = cell * std::max<int64_t>(2, (columns - std::ssize(rows.back().heading)) / cell - 1);
  std::string grid = summary_of(kind, schedule, timeline);
  for (size_t begin = 0; begin < rows[0].cells.size(); begin += band) {
    grid += '\n';
    for (const GridRow& row : rows)
      grid += fmt::format("{}|{}\n", row.heading, band_of(row.cells, begin, band));
  }
  return grid;
}

std::string svg_of(ScheduleKind kind, const Schedule& schedule, const Timeline& timeline) {
  const auto digits = static_cast<double>(std::to_string(schedule.micro_batches - 1).size());
  const double scale =
      std::max(svg_least_width / timeline.step_time, (5 + 7 * digits) / shortest_action(timeline));
  const auto top_of = [](size_t rank) { return svg_top + static_cast<double>(rank) * (svg_row + svg_gap); };
  const size_t ranks = schedule.actions.size();
  const auto [title, figures] = summary_lines(kind, schedule, timeline);

  const double width = std::round(svg_left + timeline.step_time * scale + 12);
  const double height = top_of(ranks) + 28;
  std::string svg = fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" )"
                                R"(viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="11">)",
                                std::llround(width), std::llround(height));
  svg += svg_box(0, 0, width, height, "white");
  svg += svg_text(svg_left, 22, title, R"( font-size="14" font-weight="bold")");
  svg += svg_text(svg_left, 42, figures, R"( font-size="13")");
  for (size_t rank = 0; rank < ranks; ++rank) {
    svg += svg_text(8, top_of(rank) + svg_row / 2 + 4, fmt::format("rank {}", rank));
    svg += svg_box(svg_left, top_of(rank), timeline.step_time * scale - 1, svg_row, "#f0f0f0");
    svg += fmt::format("<g text-anchor=\"middle\">\n{}</g>\n",
                       svg_actions(schedule.actions[rank], timeline.actions[rank], top_of(rank), scale));
  }
  return svg + svg_legend(top_of(ranks) + 6, stages_in(schedule.actions[0]).size() > 1) + "</svg>\n";
}

}  // namespace lockstep
