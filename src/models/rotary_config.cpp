#include "models/rotary_config.hpp"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <numbers>

namespace lockstep {
namespace {

constexpr ConfigFields::Bounds<double> theta_bounds{1, 1e18};
constexpr ConfigFields::Bounds<double> factor_bounds{1e-6, 1e9};
constexpr ConfigFields::Bounds<int64_t> context_bounds{1, std::numeric_limits<int32_t>::max()};

void refuse_partial_rotary(ConfigFields& fields) {
  constexpr std::string_view name = "partial_rotary_factor";
  if (fields.is_set(name) && fields.number(name, {}, {0, 1}) != 1) {
    fields.reject(name, "Lockstep rotates whole heads only, so it must be 1");
  }
}

RotaryConfig::Llama3Scaling read_llama3(ConfigFields& outer, ConfigFields& inner, int64_t max_positions) {
  constexpr std::string_view context = "original_max_position_embeddings";
  const RotaryConfig::Llama3Scaling scaling{
      inner.number("factor", {}, factor_bounds), inner.number("low_freq_factor", {}, factor_bounds),
      inner.number("high_freq_factor", {}, factor_bounds),
      outer.integer(context, inner.integer(context, max_positions, context_bounds), context_bounds)};
  if (scaling.high_freq_factor < scaling.low_freq_factor) {
    inner.reject("high_freq_factor", "it must be at least low_freq_factor");
  }
  return scaling;
}

Json rotary_object(const Json& config) {
  for (const char* name : {"rope_scaling", "rope_parameters"}) {
    if (has_value(config, name)) return config.at(name);
  }
  return Json::object();
}

float scaled_for_llama3(float frequency, const RotaryConfig::Llama3Scaling& scaling) {
  const auto context = static_cast<double>(scaling.original_positions);
  const auto factor = static_cast<float>(scaling.factor);
  const float wavelength = 1 / frequency * (2 * std::numbers::pi_v<float>);
  if (wavelength <= static_cast<float>(context / scaling.high_freq_factor)) return frequency;
  if (wavelength > static_cast<float>(context / scaling.low_freq_factor)) return frequency / factor;
  const float turns = 1 / wavelength * static_cast<float>(context);
  const float kept = (turns - static_cast<float>(scaling.low_freq_factor)) /
                     static_cast<float>(scaling.high_freq_factor - scaling.low_freq_factor);
  return (1 - kept) * frequency / factor + kept * frequency;
}

}  // namespace

RotaryConfig read_rotary(ConfigFields& fields, double default_theta, int64_t max_positions) {
  fields.ignore({"rope_parameters"});
  ConfigFields inner = fields.nested(fields.is_set("rope_scaling") ? "rope_scaling" : "rope_parameters");
  refuse_partial_rotary(fields);
  refuse_partial_rotary(inner);

  const double outer_theta =
      fields.is_set("rope_theta") ? fields.number("rope_theta", {}, theta_bounds) : default_theta;
  RotaryConfig rotary{inner.number("rope_theta", outer_theta, theta_bounds)};

  inner.ignore({"type"});
  const std::string_view type_field = inner.is_set("rope_type") ? "rope_type" : "type";
  const std::string type = inner.text(type_field, "default");
  if (type == "llama3") {
    rotary.llama3 = read_llama3(fields, inner, max_positions);
  } else if (type != "default") {
    inner.reject(type_field, R"(the supported rotary types are "default" and "llama3")");
  } else if (inner.is_set("factor")) {
    inner.reject("factor", R"(only scaled rotary has one. Remove it, or set rope_type to "llama3")");
  }
  inner.refuse_unknown(Json::object());
  return rotary;
}

Json scaling_json(const RotaryConfig& rotary) {
  if (!rotary.llama3) return nullptr;
  return {{"rope_type", "llama3"},
          {"factor", rotary.llama3->factor},
          {"low_freq_factor", rotary.llama3->low_freq_factor},
          {"high_freq_factor", rotary.llama3->high_freq_factor},
          {"original_max_position_embeddings", rotary.llama3->original_positions}};
}

void write_rotary(const RotaryConfig& rotary, Json& config) {
  Json parameters = rotary.llama3 ? scaling_json(rotary) : Json{{"rope_type", "default"}};
  parameters["rope_theta"] = rotary.theta;
  config["rope_parameters"] = parameters;
  config["rope_scaling"] = scaling_json(rotary);
  config["rope_theta"] = rotary.theta;
  // It has been moved inside, where both versions look, and out here it would win over later overrides.
  config.erase("original_max_position_embeddings");
}

Json with_overrides(Json config, const Json& overrides) {
  const bool new_scaling = overrides.contains("rope_scaling") || overrides.contains("rope_parameters");
  Json rotary = rotary_object(config);
  if (rotary.contains("rope_theta") && (new_scaling || overrides.contains("rope_theta"))) {
    config["rope_theta"] = rotary["rope_theta"];
    rotary.erase("rope_theta");
    config[has_value(config, "rope_scaling") ? "rope_scaling" : "rope_parameters"] = rotary;
    if (rotary.empty()) config.erase("rope_parameters");
  }
  config.update(overrides);
  if (!new_scaling) return config;

  const Json given = rotary_object(overrides);
  const bool amends = rotary.is_object() && given.is_object() && !given.empty() &&
                      !given.contains("rope_type") && !given.contains("type");
  if (amends) rotary.update(given);
  config.erase("rope_scaling");
  config.erase("rope_parameters");
  config[has_value(overrides, "rope_scaling") ? "rope_scaling" : "rope_parameters"] = amends ? rotary : given;
  return config;
}

std::vector<double> rotary_frequencies(const RotaryConfig& rotary, int64_t head_dim) {
  std::vector<double> frequencies;
  for (int64_t i = 0; i < head_dim; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(head_dim);
    const float frequency = 1 / std::pow(static_cast<float>(rotary.theta), exponent);
    frequencies.push_back(rotary.llama3 ? scaled_for_llama3(frequency, *rotary.llama3) : frequency);
  }
  return frequencies;
}

}  // namespace lockstep
