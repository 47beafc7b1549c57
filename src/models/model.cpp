#include "models/model.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "models/families/families.hpp"
#include "models/rotary_config.hpp"

namespace lockstep {
namespace {

/// Leaves room in an int64_t for many thousand bytes per parameter.
constexpr int64_t most_parameters = int64_t{1} << 46;

const Family& family_of(ConfigFields& fields) {
  const std::string type = fields.text("model_type", {});
  std::vector<std::string_view> supported;
  for (const Family& family : families) {
    if (family.model_type == type) return family;
    supported.push_back(family.model_type);
  }
  fields.reject("model_type", fmt::format("Lockstep supports only: {}", fmt::join(supported, ", ")));
}

/// The fields that transformers reads for every family.
void check_common_fields(ConfigReader& config, const Family& family) {
  ConfigFields& fields = config.fields;
  if (fields.is_set("quantization_config")) {
    fields.reject("quantization_config", "quantized models are not supported. Use the unquantized original");
  }
  // DeepSeek's own files name the code that transformers has since taken in.
  if (fields.is_set("auto_map") && family.read != read_deepseek_v3) {
    fields.reject("auto_map",
                  "Lockstep cannot run a model's own code. If that code computes the same as its model_type, "
                  "set model.config.auto_map = {}");
  }
  if (fields.is_set("per_layer_config")) fields.reject("per_layer_config", "all layers must be alike");
  if (fields.is_set("is_causal") && !fields.flag("is_causal", true)) {
    fields.reject("is_causal", "only causal attention is supported");
  }
  fields.ignore({"architectures", "dtype", "torch_dtype"});
  config.drop_nulls({"quantization_config", "per_layer_config", "is_causal", "use_cache"});
  for (const std::string_view token : {"bos_token_id", "eos_token_id", "pad_token_id"})
    config.keep_null(token);
}

Json parse_config(std::string_view text, std::string_view origin) {
  Json value = parse_json(text, origin);
  if (!value.is_object()) {
    refuse("{}: it holds a JSON {}, and should hold an object.", origin, value.type_name());
  }
  return value;
}

}  // namespace

int64_t HubTensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Model read_model(std::string_view config_json, std::string_view origin, std::string_view overrides) {
  const Json file = parse_config(config_json, origin);
  const Json changes = overrides.empty() ? Json::object() : parse_config(overrides, "model.config");
  const Json config = with_overrides(file, changes);
  const std::string place = fmt::format("{}{}", origin, changes.empty() ? "" : " with model.config");

  ConfigFields fields(config, place);
  const Family& family = family_of(fields);
  Json exported = config;
  for (const auto& [name, value] : changes.items()) {
    if (value.empty() && exported.contains(name)) exported[name] = nullptr;
  }
  ConfigReader reader{fields, changes, exported};
  check_common_fields(reader, family);
  family.read(reader);
  exported["architectures"] = Json::array({family.architecture});
  exported.erase("auto_map");
  Model model = std::move(reader.model);
  model.type = family.model_type;
  model.end_tokens = fields.token_ids("eos_token_id");
  model.config_json = exported.dump(2) + "\n";
  fields.refuse_unknown(file);

  int64_t parameters = 0;
  for (const HubTensor& tensor : model.hub_tensors) parameters += tensor.elements();
  if (parameters > most_parameters) {
    refuse("{}: the model has {} parameters, and the limit is {}. Check its sizes.", place,
           format_count(parameters), format_count(most_parameters));
  }
  return model;
}

}  // namespace lockstep
