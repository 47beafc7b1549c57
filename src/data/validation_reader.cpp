#include "data/validation_reader.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/range.hpp"

namespace lockstep {

ValidationReader::ValidationReader(const Corpus& corpus, int64_t seq_len)
    : corpus_(&corpus), seq_len_(seq_len) {
  if (corpus.size() < 2)
    refuse("{} is too short: one token leaves nothing to predict. Add data.", corpus.name());
}

int64_t ValidationReader::samples() const { return ceil_div(corpus_->size() - 1, seq_len_); }

int64_t ValidationReader::read(int64_t sample, std::span<int32_t> tokens, std::span<int32_t> targets) const {
  LOCKSTEP_CHECK(sample >= 0 && std::ssize(tokens) == seq_len_ && std::ssize(targets) == seq_len_,
                 "sample {} needs room for {} tokens", sample, seq_len_);
  std::ranges::fill(tokens, 0);
  std::ranges::fill(targets, -1);
  if (sample >= samples()) return 0;
  const int64_t start = sample * seq_len_;
  const int64_t count = std::min(seq_len_, corpus_->size() - 1 - start);
  corpus_->read(start, tokens.first(static_cast<size_t>(count)));
  corpus_->read(start + 1, targets.first(static_cast<size_t>(count)));
  return count;
}

}  // namespace lockstep
