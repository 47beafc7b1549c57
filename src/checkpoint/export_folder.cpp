#include "checkpoint/export_folder.hpp"

#include <fnmatch.h>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "checkpoint/folders.hpp"
#include "checkpoint/hub_folder.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/safetensors.hpp"
#include "models/difference.hpp"

namespace lockstep {
namespace {

std::string record_line(std::string_view name, const FileDigest& digest) {
  return fmt::format("{} {}\n", name, digest.xxh3);
}

[[noreturn]] void refuse_occupied(const Path& out, std::string_view name) {
  refuse(
      "{}: it holds {}, which Lockstep did not export or which has changed since. Export to a new folder, "
      "or move that file away.",
      out.string(), quote(name));
}

/// An export's weights under any other name are a copy that the user has put aside.
bool is_export_name(const std::string& name) {
  return name == hub_file::weights || ::fnmatch("model-[0-9]*-of-*[0-9].safetensors", name.c_str(), 0) == 0;
}

/// None unless an export wrote the file.
std::optional<std::string> record_in(const Path& weights) {
  try {
    const SafetensorsMetadata metadata = SafetensorsFile(weights).metadata();
    const auto entry = metadata.find(export_key::files);
    return entry == metadata.end() ? std::nullopt : std::optional(entry->second);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void require_same_architecture(const Path& config, const Model& model) {
  const Model earlier = read_model(read_file(config, json_file_limit_bytes), config.string());
  if (const auto difference = first_difference(earlier, model)) {
    refuse(
        "{}: it holds the export of another model, whose {} is {}, not {}. Export to a new folder, or "
        "remove this one.",
        config.parent_path().string(), difference->field, difference->before, difference->after);
  }
}

}  // namespace

std::string file_record(const SmallFiles& files) {
  std::string record;
  for (const auto& [name, contents] : files) record += record_line(name, digest_of(contents));
  return record;
}

EarlierExport survey_export_folder(const Path& out, const ModelSource& source, const SmallFiles& files) {
  std::error_code ignored;
  if (std::filesystem::equivalent(out, source.path, ignored)) {
    refuse("{}: this is the model's own folder. Export to another.", out.string());
  }
  if (is_checkpoint(out) || !saved_steps(out).empty()) {
    refuse("{}: this is a checkpoint or a run's folder. Export to a folder of its own.", out.string());
  }

  EarlierExport earlier;
  const std::vector<std::string> names = names_in(out);
  std::string record = "\n";
  for (const std::string& name : names) {
    if (is_foreign_weights(name)) refuse_occupied(out, name);
    if (!name.ends_with(".safetensors")) continue;
    const auto lines = record_in(out / name);
    if (!lines || !is_export_name(name)) refuse_occupied(out, name);
    record += *lines;
    earlier.weights.push_back(name);
  }

  for (const std::string& name : names) {
    const bool clashes = files.contains(name) || name == hub_file::index;
    if (!clashes && record.find(fmt::format("\n{} ", name)) == std::string::npos) continue;
    const MappedFile file(out / name);
    if (record.find("\n" + record_line(name, digest_of(file))) != std::string::npos) {
      if (name == hub_file::config) require_same_architecture(out / name, source.model);
      earlier.small_files.push_back(name);
    } else if (clashes && !(files.contains(name) && files.at(name) == file.text())) {
      refuse_occupied(out, name);
    }
  }
  return earlier;
}

}  // namespace lockstep
