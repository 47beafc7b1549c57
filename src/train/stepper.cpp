#include "train/stepper.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

/// The samples from `limit` on are all padding, so ranks with nothing left still take part.
struct LimitedSamples {
  const ValidationReader& reader;
  int64_t limit;

  void read(int64_t sample, std::span<int32_t> tokens, std::span<int32_t> targets) const {
    reader.read(sample < limit ? sample : reader.samples(), tokens, targets);
  }
};

}  // namespace

Stepper::Stepper(Rank& rank, const Settings& settings)
    : rank_(rank),
      exact_(settings.train.exact),
      global_batch_(settings.train.global_batch),
      micro_batch_(settings.train.micro_batch),
      seq_len_(settings.data.seq_len),
      tokens_(static_cast<size_t>(micro_batch_ * seq_len_)),
      targets_(tokens_.size()),
      positions_(tokens_.size()) {
  for (int64_t i = 0; int32_t& position : positions_) position = static_cast<int32_t>(i++ % seq_len_);
}

std::span<int32_t> Stepper::row_of(std::vector<int32_t>& ids, int64_t row) const {
  return {ids.data() + row * seq_len_, static_cast<size_t>(seq_len_)};
}

void Stepper::upload(std::string_view routine, int64_t micro_batch) {
  rank_.executor().write(routine, port::tokens, std::span(tokens_), micro_batch);
  rank_.executor().write(routine, port::targets, std::span(targets_), micro_batch);
  rank_.executor().write(routine, port::positions, std::span(positions_), micro_batch);
}

void Stepper::write_scalars(int64_t step, double rate) {
  const ops::StepScalars scalars{static_cast<double>(step), rate, static_cast<double>(step_tokens())};
  rank_.executor().write(train_routine, step_scalars_port, std::span(&scalars, 1));
}

template <class T>
T Stepper::read(std::string_view routine, std::string_view port) {
  T value{};
  rank_.executor().read(routine, port, std::span(&value, 1));
  return value;
}

long double Stepper::read_loss_sum(std::string_view routine) {
  if (!exact_) return read<double>(routine, port::loss);
  const auto refused = read<ops::RefusedTerms>(routine, refused_terms_port);
  if (refused.too_large + refused.not_finite > 0) return std::numeric_limits<long double>::quiet_NaN();
  return static_cast<long double>(read<int64_t>(routine, port::loss)) * fixed_unit;
}

StepResult Stepper::step_result() {
  const auto targets = static_cast<double>(step_tokens());
  const auto refused =
      exact_ ? read<ops::RefusedTerms>(train_routine, refused_terms_port) : ops::RefusedTerms{};
  return {static_cast<double>(read_loss_sum(train_routine)) / targets,
          std::sqrt(read<double>(train_routine, squared_norm_port)) / targets, refused.too_large > 0};
}

Evaluation Stepper::evaluate(const ValidationReader& reader, int64_t sample_limit) {
  const LimitedSamples samples{
      reader, sample_limit > 0 ? std::min(sample_limit, reader.samples()) : reader.samples()};
  rank_.executor().run(gather_routine);
  long double loss_sum = 0;
  for (int64_t first = 0; first < samples.limit; first += samples_at_once()) {
    loss_sum += loss_sum_of(samples, first);
  }
  const int64_t tokens = std::min(samples.limit * seq_len_, reader.targets());
  return {static_cast<double>(loss_sum) / static_cast<double>(tokens), tokens};
}

void Stepper::throw_read_error() {
  if (read_error_) std::rethrow_exception(read_error_);
  // The rank with the error never comes: it ends this wait, once it is sure to be the one that reports.
  rank_.barrier();
  throw PeerFailure();
}

}  // namespace lockstep
