#pragma once

#include "checkpoint/checkpoint.hpp"
#include "train/rank.hpp"

// Moves what is learned between a rank's arena and logical tensors, a chunk at a time, as the parameters'
// records direct. A rank touches only the elements that it owns.

namespace lockstep {

/// The weights of a new model: a function of the seed, the parameter's name and the element's index.
class RandomWeights final : public TensorSource {
 public:
  RandomWeights(const ParameterTable& parameters, uint64_t seed) : parameters_(parameters), seed_(seed) {}
  void read(std::string_view name, int64_t first, std::span<float> out) const override;

 private:
  const ParameterTable& parameters_;
  uint64_t seed_;
};

void load_weights(Rank& rank, const TensorSource& source);

bool has_moments(const Checkpoint& checkpoint, const Model& model);
void load_moments(Rank& rank, const Checkpoint& checkpoint);

/// Writes the rank's share of the weights and moments. Fails on a number that is not finite.
void save_state(Rank& rank, const Path& unfinished_checkpoint);

}  // namespace lockstep
