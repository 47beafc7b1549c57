#pragma once

#include "models/llama/llama.hpp"

namespace lockstep::testing {

/// Every size differs from every other, so that a swapped pair shows.
inline Llama small_llama(int64_t layers = 2, bool tied = false, bool biased = false) {
  Llama model{.layers = layers,
              .hidden = 10,
              .ffn = 14,
              .heads = 6,
              .kv_heads = 2,
              .head_dim = 4,
              .vocab = 17,
              .tied = tied,
              .attention_bias = biased,
              .mlp_bias = biased,
              .norm_eps = 1e-5F,
              .initial_deviation = 0.3F};
  model.rotary_frequencies = {1, 0.1};
  return model;
}

}  // namespace lockstep::testing
