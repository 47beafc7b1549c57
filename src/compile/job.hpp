#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compile/layout/divisions.hpp"
#include "compile/layout/zero.hpp"
#include "compile/program/signature.hpp"
#include "compile/rewrite/recompute.hpp"
#include "compile/schedules/schedule.hpp"
#include "graph/graph.hpp"

namespace lockstep {

/// Lowering fills in what differs between buckets, and derives their `noise_key`s from this one's.
using Optimizer = std::variant<ops::Sgd, ops::AdamW>;

/// What becomes one routine.
struct Task {
  std::string name;
  Graph graph;  ///< Forward only. Its batch is one micro-batch of every data-parallel rank.
  Schedule schedule;
  std::optional<Optimizer> optimizer{};  ///< With one, the graph is differentiated and the weights updated.
};

// About how many logits a head over a split vocabulary forms at a time. A GPU needs a thousand tokens or more
// in a chunk, for its products to hide the pass over the weights' gradient.
inline constexpr int64_t head_logits_for_caches = int64_t{1} << 23;
inline constexpr int64_t head_logits_for_gpus = int64_t{1} << 27;

/// All that the compiler is told.
struct Job {
  std::vector<Task> tasks;  ///< They share parameters and state by name. The first uses every parameter,
                            /// and no other runs a stage on a rank where the first does not.
  WorkspaceRule workspace_bytes = nullptr;

  Mesh mesh{};
  Splitting splitting{};
  Zero zero{};
  Recompute recompute{};
  bool materializes_attention = false;
  /// It saves memory at the cost of a store, which only a GPU's products are fast enough to show.
  bool activates_in_backward = false;
  DType gradient_dtype = DType::fp32;  ///< Or bf16; or fixed64, which is exact mode.
  DType moment_dtype = DType::fp32;
  bool repeats = false;  ///< Each task that trains also gets a `repeat_routine`.
  int64_t head_logits = head_logits_for_caches;

  Divisions divisions() const { return {mesh, splitting, tasks.front().graph}; }
};

}  // namespace lockstep
