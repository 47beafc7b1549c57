#include "checkpoint/model_source.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/folders.hpp"
#include "checkpoint/hub_folder.hpp"
#include "checkpoint/manifest.hpp"

namespace lockstep {
namespace {

/// A relative path may have been joined to the run file's folder already, so a hub id cannot be told from
/// a mistyped folder, and the message serves both.
[[noreturn]] void refuse_missing_model(const Path& path) {
  if (path.extension() == ".json") refuse("{}: there is no such file. Check the path.", path.string());
  refuse(
      "{}: there is no such file or folder. Lockstep reads only local folders, not hub ids or presets: check "
      "the path, or download the model with `hf download ORG/NAME --local-dir FOLDER` and name that folder.",
      path.string());
}

Model read_config_file(const Path& file, std::string_view overrides) {
  const std::string extension = to_lower(file.extension().string());
  if (extension == ".safetensors" || is_foreign_weights(file.filename().string())) {
    refuse("{}: this file holds weights only. Name the folder that has it and a config.json.", file.string());
  }
  const std::string text = read_file(file, json_file_limit_bytes);
  if (text.empty()) refuse("{}: the file is empty. It should hold a model's config.", file.string());
  return read_model(text, file.string(), overrides);
}

ModelSource from_checkpoint(const std::shared_ptr<const Checkpoint>& checkpoint, std::string_view overrides,
                            Weights weights) {
  const Path& folder = checkpoint->path();
  ModelSource source{folder,
                     read_model(checkpoint->config_json(), (folder / hub_file::config).string(), overrides),
                     nullptr,
                     checkpoint->companions(),
                     checkpoint->tokenizer(),
                     checkpoint->context()};
  if (weights == Weights::open) {
    checkpoint->require_same_tensors(source.model);
    source.weights = checkpoint;
  }
  return source;
}

ModelSource from_hub_folder(const Path& folder, std::string_view overrides, Weights weights) {
  if (!is_present(folder / hub_file::config)) {
    refuse(
        "{}: it has neither a config.json nor checkpoints. Name a Hugging Face folder, a checkpoint, or a "
        "run "
        "that has saved one.",
        folder.string());
  }
  ModelSource source{folder, read_config_file(folder / hub_file::config, overrides), nullptr,
                     read_companions(folder)};
  if (weights == Weights::open) {
    source.weights = open_hub_weights(folder, source.model);
    const ExportedTraining training = exported_training(folder);
    source.tokenizer = training.tokenizer;
    source.context = training.context;
  }
  return source;
}

}  // namespace

ModelSource open_model(const Path& path, std::string_view overrides, Log& log, Weights weights) {
  if (!is_present(path)) refuse_missing_model(path);
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) {
    return {path, read_config_file(path, overrides), nullptr, read_companions(path.parent_path())};
  }
  if (is_checkpoint(path)) {
    const auto verify = weights == Weights::open ? Checkpoint::Verify::contents : Checkpoint::Verify::sizes;
    return from_checkpoint(std::make_shared<Checkpoint>(path, verify), overrides, weights);
  }
  if (const auto newest = newest_checkpoint(path, log)) return from_checkpoint(newest, overrides, weights);
  return from_hub_folder(path, overrides, weights);
}

}  // namespace lockstep
