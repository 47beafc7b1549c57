#pragma once

#include "models/llama/llama.hpp"

namespace lockstep {

/// Llama, with a mixture of experts for each feed-forward layer.
struct Mixtral {
  Llama trunk;  ///< Its `ffn` is each expert's.
  int64_t experts = 0;
  int64_t experts_per_token = 0;
};

inline Graph build_graph(const Mixtral& model, const Workload& workload) {
  return build_graph(model.trunk, workload, [&](Decoder& net, ValueId x) {
    return net.mixture_of_experts(x, {model.experts, model.experts_per_token, model.trunk.ffn});
  });
}

}  // namespace lockstep
