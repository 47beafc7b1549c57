#pragma once

#include "compile/schedules/timeline.hpp"

namespace lockstep {

/// "F", "B", "W" or "BW"
std::string_view name_of(Action::Work work);

/// Two lines: what the schedule is, then its bubble and peak activations.
std::string summary_of(ScheduleKind kind, const Schedule& schedule, const Timeline& timeline);

// Both drawings start with the summary and are to scale, so every action must take some time.

/// A row for each stage of each rank, continued below where it would pass `columns`.
std::string grid_of(ScheduleKind kind, const Schedule& schedule, const Timeline& timeline, int64_t columns);
/// A row for each rank.
std::string svg_of(ScheduleKind kind, const Schedule& schedule, const Timeline& timeline);

}  // namespace lockstep
