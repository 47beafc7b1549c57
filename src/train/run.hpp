#pragma once

#include <memory>
#include <optional>

#include "checkpoint/model_source.hpp"
#include "data/sampler.hpp"
#include "data/validation_reader.hpp"
#include "train/folder_lock.hpp"
#include "train/jobs.hpp"
#include "train/run_state.hpp"

namespace lockstep {

/// The tokenizer that the settings name, else the model's own; null if there is neither.
std::unique_ptr<Tokenizer> tokenizer_for(const DataSettings& data, const ModelSource& source);

/// The newest sound checkpoint in `run_dir` as the leading process finds it, or null. Only that one reads it
/// all to verify it.
std::shared_ptr<const Checkpoint> agreed_checkpoint(const Path& run_dir, const Launcher& launcher, Log& log);

/// What must be the same about the model on every rank, to be added to other such facts.
std::map<std::string, std::string> model_facts(const ModelSource& source);

/// A run as it stands before its next step: settings, files and folder, all checked. The constructor makes
/// every refusal, cheapest first, and changes nothing that was there. The ranks of a process share it.
class Run {
 public:
  Run(Settings run_settings, const Launcher& launcher, Log& log);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// The first sample that `step`, which lies ahead, reads.
  int64_t first_sample(int64_t step) const;
  RunState state_after(int64_t step) const;
  /// Where this command ends: the run's end, or `train.stop_at`.
  int64_t last_step() const;

  Settings settings;
  ModelSource source;  ///< Its weights are what the run starts from: null for random ones.
  std::shared_ptr<const Checkpoint> checkpoint;  ///< Its own newest, else `checkpoint.from`'s, else null.
  bool continues = false;                        ///< The checkpoint is its own.
  Platform platform;
  Job job;
  std::string memory;  ///< A rank's arena, in words.
  int64_t parameters = 0;
  bool has_tokenizer = false;
  std::optional<Sampler> sampler;
  std::optional<ValidationReader> validation;
  int64_t total_steps = 0;
  RunState start;

 private:
  void open_source(Log& log);
  void open_data();
  void settle_start(Log& log);
  void claim_folder(const Launcher& launcher, Log& log);

  std::optional<FolderLock> lock_;
  std::optional<Corpus> train_corpus_;
  std::optional<Corpus> validation_corpus_;
};

}  // namespace lockstep
