#pragma once

#include <cstdint>
#include <span>

#include "data/corpus.hpp"

namespace lockstep {

/// The training samples of a run, as a function of their number: there is no position to save, and any rank
/// can read any sample. The corpus must outlive it.
class Sampler {
 public:
  /// Refuses a corpus that is shorter than one sample.
  Sampler(const Corpus& corpus, int64_t seq_len, bool shuffle, uint64_t seed);

  int64_t samples_per_epoch() const { return samples_per_epoch_; }
  /// Samples count from 0 and on through the epochs. Both spans hold seq_len ids. Allocates nothing.
  void read(int64_t sample, std::span<int32_t> tokens, std::span<int32_t> targets) const;

 private:
  int64_t start_of(int64_t sample) const;

  const Corpus* corpus_;
  int64_t seq_len_;
  bool shuffle_;
  uint64_t seed_;
  int64_t samples_per_epoch_;
};

}  // namespace lockstep
