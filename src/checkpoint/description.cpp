#include "checkpoint/description.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "checkpoint/checkpoint.hpp"
#include "checkpoint/format/manifest.hpp"
#include "checkpoint/tensors/hub_layout.hpp"
#include "models/decoder.hpp"

namespace lockstep {
namespace {

Checkpoint open_to_describe(const Path& path, std::vector<int64_t>& steps_of_run) {
  if (!is_present(path)) refuse("{}: there is no such folder. Check the path.", path.string());
  if (is_folder(path)) {
    if (is_checkpoint(path) || is_present(path / "manifest.json")) return Checkpoint(path);
    steps_of_run = saved_steps(path);
  }
  if (steps_of_run.empty()) {
    refuse(
        "{}: this is neither a checkpoint nor a run that has saved one. Name RUN or "
        "RUN/checkpoints/step-NNNNNNNN.",
        path.string());
  }
  return Checkpoint(checkpoint_folder(path, steps_of_run.front()));
}

}  // namespace

Json describe_checkpoint(const Path& path) {
  std::vector<int64_t> steps_of_run;
  const Checkpoint checkpoint = open_to_describe(path, steps_of_run);
  if (!steps_of_run.empty() && checkpoint.step() != steps_of_run.front())
    refuse("{}: it holds step {}, so the run passes over it.", checkpoint.path().string(), checkpoint.step());
  const Model model = checkpoint.model();
  checkpoint.require_same_tensors(model);

  const Json manifest = read_json_object(checkpoint.path() / "manifest.json");
  int64_t bytes = 0;
  for (const Json& file : manifest.at("files")) bytes += file.at("bytes").get<int64_t>();
  int64_t parameters = 0;
  for (const auto& [name, elements] : parameter_elements(model)) parameters += elements;
  const std::vector<std::string> names = checkpoint.tensor_names();
  const auto has_any = [&](std::string_view suffix) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.ends_with(suffix); });
  };
  return {{"path", checkpoint.path().string()},
          {"format", manifest.at("format")},
          {"step", checkpoint.step()},
          {"model_type", model.type},
          {"parameters", parameters},
          {"moments", has_any(":m")},
          {"routing_biases", has_any(port::routing_bias)},
          {"tokenizer", checkpoint.tokenizer()},
          {"context", checkpoint.context()},
          {"parts", manifest.at("parts")},
          {"bytes", bytes},
          {"files", manifest.at("files")},
          {"tensors", manifest.at("tensors")},
          {"run", manifest.at("run")},
          {"steps", steps_of_run}};
}

std::string description_text(const Json& description) {
  const auto number = [&](const char* field) { return description.at(field).get<int64_t>(); };
  std::string text = fmt::format(
      "{} is sound: every file has its size and hash\nstep     {}\nmodel    {} with {} parameters\n"
      "state    weights{}{}, in {} tensors\nfiles    {}, with {}, in format {}\n",
      description.at("path").get<std::string>(), number("step"),
      description.at("model_type").get<std::string>(), format_count(number("parameters")),
      description.at("moments").get<bool>() ? ", moments" : "",
      description.at("routing_biases").get<bool>() ? ", routing biases" : "",
      description.at("tensors").size(), format_bytes(number("bytes")), counted(number("parts"), "part"),
      number("format"));
  if (const Json& run = description.at("run"); run.contains("total_tokens") && run.contains("next_sample")) {
    text += fmt::format("data     {} tokens read; the next sample is {}\n", run.at("total_tokens").dump(),
                        run.at("next_sample").dump());
  }
  if (const auto steps = description.at("steps").get<std::vector<int64_t>>(); steps.size() > 1)
    text += fmt::format("earlier  {}, not verified\n", fmt::join(std::span(steps).subspan(1), ", "));
  return text;
}

}  // namespace lockstep
