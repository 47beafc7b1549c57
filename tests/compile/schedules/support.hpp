#pragma once

#include <fmt/format.h>

#include "base/random.hpp"
#include "compile/schedules/timeline.hpp"

namespace lockstep::testing {

inline Schedule schedule_of(const PipelineShape& shape, int64_t micro_batches) {
  return training_schedule(shape, std::vector<Range>(stage_count(shape)), micro_batches);
}

inline Timeline timeline_of(const PipelineShape& shape, int64_t micro_batches, StageCost per_rank = {}) {
  return simulate(schedule_of(shape, micro_batches), equal_stage_costs(shape, per_rank));
}

inline std::string described(const PipelineShape& shape, int64_t count) {
  return fmt::format("{}, p = {}, v = {}, count = {}", name_of(shape.kind), shape.ranks,
                     shape.stages_per_rank, count);
}

/// Seeded draws, one after another.
class Dice {
 public:
  explicit Dice(std::string_view purpose) : stream_(5, purpose) {}

  int64_t from(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(stream_.bits(next_++) % (most - least + 1));
  }
  PipelineShape shape(int64_t most_ranks) {
    return {schedule_kinds.at(from(0, schedule_kinds.size() - 1)), from(1, most_ranks), from(1, 4)};
  }

 private:
  RandomStream stream_;
  uint64_t next_ = 0;
};

}  // namespace lockstep::testing
