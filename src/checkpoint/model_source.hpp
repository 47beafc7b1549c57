#pragma once

#include <memory>
#include <string>

#include "base/file.hpp"
#include "base/log.hpp"
#include "checkpoint/companions.hpp"
#include "checkpoint/tensor_source.hpp"
#include "models/model.hpp"

namespace lockstep {

struct ModelSource {
  Path path;  ///< The checkpoint's folder, the Hugging Face folder or the config file.
  Model model;
  std::shared_ptr<const TensorSource> weights{};  ///< Every parameter of `model`; null if there are none.
  Companions companions{};
  std::string tokenizer{};  ///< "bytes" if Lockstep trained the model with that; otherwise empty.
  int64_t context = 0;      ///< The sequence length that Lockstep trained it on; 0 if unknown.
};

enum class Weights : uint8_t {
  open,  ///< Open and validate them, if the source has any.
  skip,  ///< Give none, so the overrides are free to change shapes.
};

/// Opens a run's folder (its newest checkpoint), one checkpoint's folder, a Hugging Face folder, or a
/// config file, which brings the companions beside it but no weights. `overrides` is as for read_model.
ModelSource open_model(const Path& path, std::string_view overrides, Log& log,
                       Weights weights = Weights::open);

}  // namespace lockstep
