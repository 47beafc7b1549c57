#pragma once

#include <functional>

#include "models/decoder.hpp"

namespace lockstep {

struct Llama {
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t ffn = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t vocab = 0;
  int64_t padding_token = -1;
  bool tied = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  float norm_eps = 0;
  float initial_deviation = 0;
  std::vector<double> rotary_frequencies{};  ///< head_dim / 2 of them, scaled already.
  int64_t window = 0;                        ///< Of attention; 0 is none.
  float attention_dropout = 0;
};

Graph build_graph(const Llama& model, const Workload& workload);
/// For a family that differs only in its feed-forward layers.
Graph build_graph(const Llama& model, const Workload& workload,
                  const std::function<ValueId(Decoder&, ValueId)>& mlp);

}  // namespace lockstep
