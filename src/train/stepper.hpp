#pragma once

#include <algorithm>
#include <exception>
#include <vector>

#include "base/error.hpp"
#include "data/validation_reader.hpp"
#include "train/jobs.hpp"
#include "train/rank.hpp"

namespace lockstep {

struct StepResult {
  double loss = 0;          ///< The mean over the step's targets, before the update.
  double grad_norm = 0;     ///< Before clipping. If it is not finite, nothing was updated.
  bool overflowed = false;  ///< In exact mode: a finite term was too large to add.
};

struct Evaluation {
  double loss = 0;
  int64_t tokens = 0;
};

/// Feeds a rank's routines and reads their results. Every rank calls it alike, and gets the same answers.
/// After its constructor it allocates nothing.
class Stepper {
 public:
  Stepper(Rank& rank, const Settings& settings);

  /// Sets the next step's inputs. `samples.read(i, tokens, targets)` is asked for this rank's share of the
  /// global batch that starts at `first_sample`.
  template <class Samples>
  void prepare_step(int64_t step, double rate, const Samples& samples, int64_t first_sample) {
    for (int64_t micro_batch = 0; micro_batch < global_batch_ / samples_at_once(); ++micro_batch) {
      feed(train_routine, micro_batch, samples, first_sample + micro_batch * samples_at_once());
    }
    write_scalars(step, rate);
  }
  StepResult step_result();
  int64_t step_tokens() const { return global_batch_ * seq_len_; }

  /// On the first `sample_limit` samples; 0 is all.
  Evaluation evaluate(const ValidationReader& reader, int64_t sample_limit);

  /// The loss of the micro-batch at `first_sample`, summed.
  template <class Samples>
  double probe(const Samples& samples, int64_t first_sample) {
    rank_.executor().run(gather_routine);
    return static_cast<double>(loss_sum_of(samples, first_sample));
  }

  /// A bad token deep in a large file is found only when one rank reads it. That rank goes on with padding,
  /// so that all can ask this together, and save their work before they throw.
  bool any_read_failed() { return rank_.on_any_rank(read_error_ != nullptr); }
  [[noreturn]] void throw_read_error();

 private:
  int64_t samples_at_once() const { return micro_batch_ * rank_.data_count(); }

  /// A micro-batch is the same consecutive samples on any number of ranks.
  template <class Samples>
  void feed(std::string_view routine, int64_t micro_batch, const Samples& samples, int64_t first_sample) {
    try {
      for (int64_t row = 0; row < micro_batch_; ++row) {
        samples.read(first_sample + rank_.data_index() * micro_batch_ + row, row_of(tokens_, row),
                     row_of(targets_, row));
      }
    } catch (const InputError&) {
      if (!read_error_) read_error_ = std::current_exception();
      std::ranges::fill(tokens_, 0);
      std::ranges::fill(targets_, -1);
    }
    upload(routine, micro_batch);
  }
  template <class Samples>
  long double loss_sum_of(const Samples& samples, int64_t first_sample) {
    feed(evaluate_routine, 0, samples, first_sample);
    rank_.executor().run(evaluate_routine);
    return read_loss_sum(evaluate_routine);
  }
  std::span<int32_t> row_of(std::vector<int32_t>& ids, int64_t row) const;
  void upload(std::string_view routine, int64_t micro_batch);
  void write_scalars(int64_t step, double rate);
  template <class T>
  T read(std::string_view routine, std::string_view port);
  /// Exact mode's sums fit a long double exactly, and so do sums of them.
  long double read_loss_sum(std::string_view routine);

  Rank& rank_;
  bool exact_;
  std::exception_ptr read_error_;
  int64_t global_batch_;
  int64_t micro_batch_;
  int64_t seq_len_;
  // Each [micro_batch, seq_len].
  std::vector<int32_t> tokens_;
  std::vector<int32_t> targets_;
  std::vector<int32_t> positions_;
};

}  // namespace lockstep
