#include "data/sampler.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "data/permutation.hpp"

namespace lockstep {

Sampler::Sampler(const Corpus& corpus, int64_t seq_len, bool shuffle, uint64_t seed)
    : corpus_(&corpus),
      seq_len_(seq_len),
      shuffle_(shuffle),
      seed_(seed),
      samples_per_epoch_((corpus.size() - 1) / seq_len) {
  if (samples_per_epoch_ == 0) {
    refuse(
        "{} is too short: it has {} tokens, and a sample takes data.seq_len + 1 = {}. Add data, or lower "
        "data.seq_len.",
        corpus.name(), corpus.size(), seq_len + 1);
  }
}

int64_t Sampler::start_of(int64_t sample) const {
  const int64_t index = sample % samples_per_epoch_;
  if (!shuffle_) return index * seq_len_;
  const auto epoch = static_cast<uint64_t>(sample / samples_per_epoch_);
  // Later epochs cut the stream at other places, so that a token is not learned in one context only.
  const uint64_t shift =
      epoch == 0 ? 0 : RandomStream(seed_, "data.shift").bits(epoch) % static_cast<uint64_t>(seq_len_);
  return permuted(index, samples_per_epoch_, RandomStream(seed_, "data.order", epoch)) * seq_len_ +
         static_cast<int64_t>(shift);
}

void Sampler::read(int64_t sample, std::span<int32_t> tokens, std::span<int32_t> targets) const {
  LOCKSTEP_CHECK(sample >= 0 && std::ssize(tokens) == seq_len_ && std::ssize(targets) == seq_len_,
                 "sample {} needs room for {} tokens", sample, seq_len_);
  const int64_t start = start_of(sample);
  // A shift can push the last sample past the stream's end, where it goes on at the stream's start.
  const auto before_end = static_cast<size_t>(std::min(seq_len_, corpus_->size() - start - 1));
  corpus_->read(start, tokens.first(1));
  corpus_->read(start + 1, targets.first(before_end));
  corpus_->read(0, targets.subspan(before_end));
  std::ranges::copy(targets.first(targets.size() - 1), tokens.begin() + 1);
}

}  // namespace lockstep
