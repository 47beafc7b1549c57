#pragma once

#include <span>
#include <vector>

#include "compile/blocks.hpp"
#include "compile/schedules/schedule.hpp"

namespace lockstep {

/// One micro-batch's passage through one segment, or through all those of a loop.
struct Visit {
  std::span<const Segment> segments;
  size_t stage;
  int64_t micro_batch;
};

/// A value of GraphBlocks::handovers that goes to another rank of the pipeline, or comes from one.
struct Handover {
  bool sends;
  int64_t peer;  ///< As an offset along the pipeline.
  Phase phase;
  size_t section;  ///< That makes it.
  int64_t micro_batch;
};

/// One action, or a pair of them, after the transfers that start before it.
struct Errand {
  std::vector<Handover> handovers{};
  std::vector<Visit> visits{};
};

/// All that a rank of the pipeline does in a schedule. The last errand has no visits.
///
/// Every rank plays the schedule through with the same estimated costs, which puts all transfers and actions
/// in one order of time, and each issues its own in that order. So none can deadlock, however long a send
/// blocks. A receive is posted before the action during which its sender should finish, and that action hides
/// it.
std::vector<Errand> agenda_of(const Schedule& schedule, int64_t pipeline_rank, const GraphBlocks& blocks,
                              std::span<const double> section_costs);

}  // namespace lockstep
