#include "train/predictor.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace lockstep {
namespace {

constexpr std::string_view decode_routine = "decode";
constexpr std::string_view prefill_routine = "prefill";
/// A prompt enters this many tokens at a time, so that the weights are read once for all of them.
constexpr int64_t prefill_width = 64;

/// The padding of a prompt's last chunk lands in rows beyond the text. No query sees them before real
/// tokens have taken their place.
int64_t cache_rows(int64_t capacity) { return capacity + prefill_width; }

}  // namespace

Job Predictor::job(const Model& model, const Platform& platform, int64_t capacity) {
  const auto task = [&](std::string_view name, Workload::Goal goal, int64_t width) {
    Graph graph = model.graph({goal, platform.dtype, 1, width, cache_rows(capacity)});
    Schedule schedule = forward_schedule({}, {{0, std::ssize(graph.sections)}}, 1);
    return Task{std::string(name), std::move(graph), std::move(schedule)};
  };
  return {{task(decode_routine, Workload::Goal::logits, 1),
           task(prefill_routine, Workload::Goal::fill_cache, prefill_width)},
          platform.workspace_bytes};
}

Predictor::Predictor(Rank& rank, const Model& model, int64_t capacity)
    : rank_(rank),
      capacity_(capacity),
      counting_(static_cast<size_t>(cache_rows(capacity))),
      logits_(static_cast<size_t>(model.vocab_size)) {
  std::iota(counting_.begin(), counting_.end(), 0);
  for (const std::string_view routine : {decode_routine, prefill_routine}) {
    // To fill the cache, a model of one layer need not attend at all.
    if (rank.executor().has_port(routine, port::cache_positions)) {
      rank.executor().write(routine, port::cache_positions, std::span(counting_));
    }
  }
}

void Predictor::run(std::string_view routine, int64_t width, std::span<const int32_t> tokens) {
  padded_.assign(tokens.begin(), tokens.end());
  padded_.resize(static_cast<size_t>(width));
  rank_.executor().write(routine, port::tokens, std::span(padded_));
  rank_.executor().write(routine, port::positions, std::span(counting_.data() + length_, padded_.size()));
  rank_.executor().run(routine);
  length_ += std::ssize(tokens);
}

std::span<const float> Predictor::extend(std::span<const int32_t> tokens) {
  LOCKSTEP_CHECK(!tokens.empty() && length_ + std::ssize(tokens) <= capacity_,
                 "{} tokens do not fit after {}", tokens.size(), length_);
  while (tokens.size() > 1) {
    const size_t count = std::min<size_t>(prefill_width, tokens.size() - 1);
    run(prefill_routine, prefill_width, tokens.first(count));
    tokens = tokens.subspan(count);
  }
  run(decode_routine, 1, tokens);
  rank_.executor().read(decode_routine, port::logits, std::span(logits_));
  return logits_;
}

}  // namespace lockstep
