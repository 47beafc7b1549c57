#include "checkpoint/manifest.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "checkpoint/folders.hpp"

namespace lockstep {
namespace {

constexpr std::string_view manifest_name = "manifest.json";
constexpr std::string_view manifest_hash_name = "manifest.xxh3";
constexpr std::string_view step_prefix = "step-";

std::string hash_line(std::string_view text) { return digest_of(text).xxh3 + "\n"; }

std::string step_name(int64_t step) { return fmt::format("{}{:08}", step_prefix, step); }

}  // namespace

std::string to_json_text(const Manifest& manifest) {
  Json files = Json::object();
  for (const auto& [name, file] : manifest.files) files[name] = {{"bytes", file.bytes}, {"xxh3", file.xxh3}};
  const Json json{{"format", checkpoint_format},
                  {"step", manifest.step},
                  {"parts", manifest.parts},
                  {"run", Json::parse(manifest.run_state)},
                  {"tokenizer", manifest.tokenizer},
                  {"context", manifest.context},
                  {"tensors", manifest.tensor_elements},
                  {"files", files}};
  return json.dump(1) + "\n";
}

Manifest parse_manifest(std::string_view text, const Path& origin) {
  const Json json = parse_json(text, origin.string());
  try {
    const auto format = json.at("format").get<int64_t>();
    if (format > checkpoint_format) {
      throw NewerFormatError(fmt::format(
          "{}: the checkpoint has format {}, and this Lockstep reads formats up to {}. Use a newer "
          "release.",
          origin.string(), format, checkpoint_format));
    }
    Manifest manifest{json.at("step").get<int64_t>(), json.at("parts").get<int64_t>(), json.at("run").dump(),
                      json.at("tokenizer").get<std::string>(), json.value("context", int64_t{0})};
    json.at("tensors").get_to(manifest.tensor_elements);
    for (const auto& [name, file] : json.at("files").items()) {
      if (Path(name).has_parent_path()) refuse("{}: it lists a file outside its folder.", origin.string());
      manifest.files[name] = {file.at("bytes").get<int64_t>(), file.at("xxh3").get<std::string>()};
    }
    return manifest;
  } catch (const Json::exception& error) {
    refuse("{}: not a checkpoint's manifest: {}.", origin.string(), error.what());
  }
}

void write_manifest(const Path& folder, const Manifest& manifest) {
  const std::string text = to_json_text(manifest);
  write_synced(folder / manifest_name, text);
  write_synced(folder / manifest_hash_name, hash_line(text));
}

Manifest read_manifest(const Path& folder) {
  const Path file = folder / manifest_name;
  const std::string text = read_file(file, json_file_limit_bytes);
  if (MappedFile(folder / manifest_hash_name).text() != hash_line(text)) {
    refuse("{}: it does not have the hash in {}.", file.string(), manifest_hash_name);
  }
  return parse_manifest(text, file);
}

bool is_checkpoint(const Path& folder) {
  return is_present(folder / manifest_hash_name) || is_present(folder / part_name(0));
}

Path checkpoints_folder(const Path& run_dir) { return run_dir / "checkpoints"; }

Path checkpoint_folder(const Path& run_dir, int64_t step) {
  return checkpoints_folder(run_dir) / step_name(step);
}

std::vector<int64_t> saved_steps(const Path& run_dir) {
  std::vector<int64_t> steps;
  for (const std::string& name : names_in(checkpoints_folder(run_dir))) {
    if (!name.starts_with(step_prefix)) continue;
    int64_t step = -1;
    std::from_chars(name.data() + step_prefix.size(), name.data() + name.size(), step);
    if (step >= 0 && name == step_name(step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

std::string part_name(int64_t rank) { return fmt::format("part-{:05}.safetensors", rank); }

}  // namespace lockstep
