#include "train/generate.hpp"

#include <algorithm>
#include <cmath>

#include "backends/local/local.hpp"
#include "base/error.hpp"
#include "base/random.hpp"

#include "train/predictor.hpp"
#include "train/starting_point.hpp"
#include "train/state.hpp"

namespace lockstep {
namespace {

/// A model writes nonsense at positions that it has never met.
int64_t trained_context(const ModelSource& source) {
  return source.context > 0 ? source.context : source.model.max_positions;
}

std::unique_ptr<Tokenizer> require_tokenizer(const GenerateRequest& request, const ModelSource& source) {
  DataSettings data;
  if (request.byte_tokenizer) data.tokenizer = DataSettings::Tokenizer::bytes;
  std::unique_ptr<Tokenizer> tokenizer = tokenizer_for(data, source);
  if (!tokenizer) {
    refuse(
        "{} was not trained with the \"bytes\" tokenizer, the only one that this version has. If its ids are "
        "bytes all the same, add --tokenizer bytes.",
        request.model.string());
  }
  if (tokenizer->vocab_size() > source.model.vocab_size) {
    refuse("{} has a vocabulary of {}, and its tokenizer needs {}. Use a model that was trained on text.",
           request.model.string(), source.model.vocab_size, tokenizer->vocab_size());
  }
  return tokenizer;
}

}  // namespace

int32_t sample_token(std::span<const float> logits, double temperature, double uniform) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    fail("the model's logits are not finite: its weights are damaged.");
  }
  const auto likeliest = std::ranges::max_element(logits);
  if (temperature > 0) {
    const auto odds = [&](float logit) { return std::exp((logit - *likeliest) / temperature); };
    double remaining = 0;
    for (const float logit : logits) remaining += odds(logit);
    remaining *= uniform;
    for (size_t token = 0; token < logits.size(); ++token) {
      remaining -= odds(logits[token]);
      if (remaining < 0) return static_cast<int32_t>(token);
    }
  }
  return static_cast<int32_t>(likeliest - logits.begin());
}

void generate(const GenerateRequest& request, Log& log, const std::function<void(std::string_view)>& emit) {
  const ModelSource source = open_model(request.model, "", log);
  if (!source.weights) {
    refuse("{} has no weights. Name a run's folder, a checkpoint or a Hugging Face folder.",
           request.model.string());
  }
  const std::unique_ptr<Tokenizer> tokenizer = require_tokenizer(request, source);
  std::vector<int32_t> text = tokenizer->encode(request.prompt);
  if (text.empty()) text.push_back(tokenizer->end_of_document());
  const int64_t context = request.context > 0 ? request.context : trained_context(source);
  const int64_t capacity = std::min(context, std::ssize(text) + std::min(request.max_tokens, context));
  if (std::ssize(text) > capacity) {
    log.warn(
        fmt::format("the prompt has {} tokens, and the model sees only the last {}", text.size(), capacity));
  }

  const Platform platform = choose_platform({}, Launcher(), DType::fp32);
  const Job job = Predictor::job(source.model, platform, capacity);
  check_memory(platform, job);
  run_local_ranks(1, [&](Transport& transport) {
    Rank rank(job, platform, transport);
    load_weights(rank, source.weights.get());
    const Routers routers(rank, source.weights.get());
    Predictor predictor(rank, source.model, capacity);
    const RandomStream random(request.seed, "generate");
    emit(request.prompt);
    int64_t unseen = std::min(std::ssize(text), capacity);
    for (int64_t count = 0; count < request.max_tokens; ++count) {
      if (predictor.length() == capacity) {
        // Starting again from the last half costs each token a constant amount.
        predictor.clear();
        unseen = ceil_div(capacity, 2);
      }
      const auto logits =
          predictor.extend(std::span(text).last(static_cast<size_t>(std::exchange(unseen, 1))));
      text.push_back(sample_token(logits.first(static_cast<size_t>(tokenizer->vocab_size())),
                                  request.temperature, random.uniform(static_cast<uint64_t>(count))));
      if (text.back() == tokenizer->end_of_document()) break;
      emit(tokenizer->decode(std::span(text).last(1)));
    }
  });
}

}  // namespace lockstep
