#include "models/rotary_config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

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

using Scaling = RotaryConfig::Scaling;
constexpr std::array<std::string_view, 4> scaling_names{"default", "linear", "llama3", "yarn"};

Scaling read_scaling(ConfigFields& inner) {
  inner.ignore({"type"});
  const std::string_view field = inner.is_set("rope_type") ? "rope_type" : "type";
  const auto* name = std::ranges::find(scaling_names, inner.text(field, "default"));
  if (name == scaling_names.end())
    inner.reject(field, fmt::format("the supported rotary types are: {}", fmt::join(scaling_names, ", ")));
  return static_cast<Scaling>(name - scaling_names.begin());
}

void read_llama3(ConfigFields& inner, RotaryConfig& rotary) {
  rotary.low_freq_factor = inner.number("low_freq_factor", {}, factor_bounds);
  rotary.high_freq_factor = inner.number("high_freq_factor", {}, factor_bounds);
  if (rotary.high_freq_factor < rotary.low_freq_factor)
    inner.reject("high_freq_factor", "it must be at least low_freq_factor");
}

RotaryConfig::Yarn read_yarn(ConfigFields& inner) {
  // transformers takes 0 for absent.
  const auto number = [&](std::string_view name, double fallback) {
    const double given = inner.is_set(name) ? inner.number(name, {}, {0, 1e9}) : 0;
    return given > 0 ? given : fallback;
  };
  RotaryConfig::Yarn yarn{number("beta_fast", 32),      number("beta_slow", 1),
                          inner.flag("truncate", true), {},
                          number("mscale", 0),          number("mscale_all_dim", 0)};
  if (yarn.beta_fast < yarn.beta_slow) inner.reject("beta_fast", "it must be at least beta_slow");
  if (inner.is_set("attention_factor"))
    yarn.attention_factor = inner.number("attention_factor", {}, factor_bounds);
  // Published files have these, and transformers reads neither.
  inner.ignore({"finetuned", "attn_factor"});
  return yarn;
}

Json rotary_object(const Json& config) {
  for (const char* name : {"rope_scaling", "rope_parameters"}) {
    if (has_value(config, name)) return config.at(name);
  }
  return Json::object();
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

  rotary.scaling = read_scaling(inner);
  if (rotary.scaling == Scaling::none && inner.is_set("factor"))
    inner.reject(
        "factor",
        R"(only scaled rotary has one. Remove it, or set rope_type to "linear", "llama3" or "yarn")");
  if (rotary.scaling == Scaling::llama3 || rotary.scaling == Scaling::yarn) {
    constexpr std::string_view context = "original_max_position_embeddings";
    rotary.original_positions =
        fields.integer(context, inner.integer(context, max_positions, context_bounds), context_bounds);
  }
  if (rotary.scaling == Scaling::yarn && inner.is_null("factor")) {
    rotary.factor = static_cast<double>(max_positions) / static_cast<double>(rotary.original_positions);
  } else if (rotary.scaling != Scaling::none) {
    rotary.factor = inner.number("factor", {}, factor_bounds);
  }
  if (rotary.scaling == Scaling::llama3) read_llama3(inner, rotary);
  if (rotary.scaling == Scaling::yarn) {
    if (rotary.theta == 1) fields.reject("rope_theta", "YaRN needs a base above 1");
    rotary.yarn = read_yarn(inner);
  }
  inner.refuse_unknown(Json::object());
  return rotary;
}

Json scaling_json(const RotaryConfig& rotary) {
  if (rotary.scaling == Scaling::none) return nullptr;
  Json json{{"rope_type", scaling_names.at(static_cast<size_t>(rotary.scaling))}, {"factor", rotary.factor}};
  if (rotary.scaling == Scaling::linear) return json;
  json["original_max_position_embeddings"] = rotary.original_positions;
  if (rotary.scaling == Scaling::llama3) {
    json.update({{"low_freq_factor", rotary.low_freq_factor}, {"high_freq_factor", rotary.high_freq_factor}});
    return json;
  }
  const RotaryConfig::Yarn& yarn = rotary.yarn;
  json.update({{"beta_fast", yarn.beta_fast}, {"beta_slow", yarn.beta_slow}});
  if (!yarn.truncate) json["truncate"] = false;
  if (yarn.attention_factor) json["attention_factor"] = *yarn.attention_factor;
  if (yarn.mscale > 0) json["mscale"] = yarn.mscale;
  if (yarn.mscale_all_dim > 0) json["mscale_all_dim"] = yarn.mscale_all_dim;
  return json;
}

void write_rotary(const RotaryConfig& rotary, Json& config) {
  Json parameters = rotary.scaling != Scaling::none ? scaling_json(rotary) : Json{{"rope_type", "default"}};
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

}  // namespace lockstep
