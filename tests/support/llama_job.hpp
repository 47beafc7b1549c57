#pragma once

#include "backends/reference/reference.hpp"
#include "compile/job.hpp"
#include "support/small_llama.hpp"

namespace lockstep::testing {

/// A routine "train" in which each of `dp` ranks takes `micro_batches` sequences, one at a time.
inline Job llama_job(const Llama& model, DType dtype, int64_t dp, int64_t micro_batches, int64_t seq = 8) {
  Graph graph = build_graph(model, {Workload::Goal::loss, dtype, dp, seq, seq});
  Schedule schedule = accumulation_schedule(graph.sections.size(), micro_batches);
  return {{{"train", std::move(graph), std::move(schedule), ops::AdamW{{}, {}, 0.9, 0.95, 1e-3F}}},
          reference::workspace_bytes,
          Mesh({{Axis::dp, dp}})};
}

}  // namespace lockstep::testing
