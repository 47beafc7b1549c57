#pragma once

#include <map>
#include <memory>

#include "checkpoint/model_source.hpp"
#include "data/sample.hpp"
#include "data/tokenizer.hpp"
#include "train/launcher.hpp"
#include "train/run_state.hpp"

namespace lockstep {

/// The model that a run's settings and folder amount to: what `train` goes on from, and `eval` measures.
struct StartingPoint {
  /// The settings' model, with the checkpoint's weights if there is one, else model.source's, else none.
  ModelSource source;
  std::shared_ptr<const Checkpoint> checkpoint{};  ///< The run's newest, else `checkpoint.from`'s, else null.
  bool continues = false;                          ///< The checkpoint is the run's own.
  RunState stored{};                               ///< The checkpoint's; all zeros without one.
  Origin origin{};                                 ///< Of `model.source` as it is now.

  /// The precision that "auto" must keep, if any.
  std::optional<DType> precision_so_far() const {
    return continues ? std::optional(stored.precision) : std::nullopt;
  }
  /// What every rank must have found alike.
  std::map<std::string, std::string> facts() const;
};

/// Every process calls it. Only the leading one reads the run's checkpoint whole, to verify it.
StartingPoint find_starting_point(const Settings& settings, const Launcher& launcher, Log& log);

/// The tokenizer that the settings name, else the model's own; null if there is neither.
std::unique_ptr<Tokenizer> tokenizer_for(const DataSettings& data, const ModelSource& source);
/// In token files a document ends with that tokenizer's token for it, else with the model's.
DocumentMask document_mask_for(const DataSettings& data, const ModelSource& source);

}  // namespace lockstep
