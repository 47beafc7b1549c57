#pragma once

#include <cstdint>
#include <span>

#include "data/corpus.hpp"

namespace lockstep {

/// A corpus in order, with every token but the first as a target exactly once. The corpus must outlive it.
class ValidationReader {
 public:
  /// Refuses a corpus without a target.
  ValidationReader(const Corpus& corpus, int64_t seq_len);

  int64_t samples() const;
  int64_t targets() const { return corpus_->size() - 1; }
  /// Returns the number of real targets. The rest of the last sample, and all of any sample after it, is
  /// token 0 with target -1. Both spans hold seq_len ids. Allocates nothing.
  int64_t read(int64_t sample, std::span<int32_t> tokens, std::span<int32_t> targets) const;

 private:
  const Corpus* corpus_;
  int64_t seq_len_;
};

}  // namespace lockstep
