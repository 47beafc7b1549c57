#include "models/config_reader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <ranges>

namespace lockstep {

int64_t ConfigReader::size(std::string_view name, int64_t fallback, int64_t largest) {
  return noted(name, fields.integer(name, fallback, {1, largest}));
}

int64_t ConfigReader::aliased_size(std::string_view name, std::string_view alias, int64_t fallback,
                                   int64_t largest) {
  exported.erase(alias);
  const bool only_name_is_new = has_value(overrides, name) && !has_value(overrides, alias);
  if (!fields.is_set(alias) || only_name_is_new) return size(name, fallback, largest);

  const int64_t value = fields.integer(alias, {}, {1, largest});
  const bool only_alias_is_new = has_value(overrides, alias) && !has_value(overrides, name);
  if (fields.is_set(name) && !only_alias_is_new && fields.integer(name, {}, {1, largest}) != value) {
    fields.reject(alias, fmt::format("{}, its other name, is {}. Keep only one of them", name,
                                     exported.at(name).dump()));
  }
  exported[name] = value;
  return noted(name, value);
}

int64_t ConfigReader::size_or_none(std::string_view name, int64_t fallback, int64_t largest) {
  const int64_t value = keep_null(name) ? 0 : fields.integer(name, fallback, {1, largest});
  noted(name, value > 0 ? fmt::to_string(value) : "null");
  return value;
}

int64_t ConfigReader::count(std::string_view name, int64_t fallback, int64_t largest) {
  return noted(name, fields.integer(name, fallback, {0, largest}));
}

float ConfigReader::real(std::string_view name, double fallback, ConfigFields::Bounds<double> bounds) {
  const double value = fields.number(name, fallback, bounds);
  // transformers 5 refuses a whole number in such a field.
  exported[name] = value;
  return noted(name, static_cast<float>(value));
}

float ConfigReader::limit_or_none(std::string_view name, double fallback) {
  if (!keep_null(name) && (fields.is_set(name) || fallback > 0)) return real(name, fallback, {1e-6, 1e9});
  noted(name, "null");
  return 0;
}

float ConfigReader::rate(std::string_view name, double fallback) {
  if (!fields.is_null(name)) return real(name, fallback, {0, 1});
  exported[name] = 0.0;
  return noted(name, 0.F);
}

bool ConfigReader::flag(std::string_view name, bool fallback) {
  return noted(name, fields.flag(name, fallback));
}

ops::Curve ConfigReader::activation(std::string_view name, std::string_view fallback) {
  using Kind = ops::Curve::Kind;
  using Named = std::pair<std::string_view, Kind>;
  constexpr std::array<Named, 6> curves{{{"silu", Kind::silu},
                                         {"swish", Kind::silu},
                                         {"gelu", Kind::gelu_erf},
                                         {"gelu_new", Kind::gelu_tanh},
                                         {"gelu_fast", Kind::gelu_tanh},
                                         {"gelu_pytorch_tanh", Kind::gelu_tanh}}};
  const std::string text = fields.text(name, fallback);
  const auto* given = std::ranges::find(curves, std::string_view(text), &Named::first);
  if (given == curves.end())
    fields.reject(name, fmt::format("Lockstep supports only: {}", fmt::join(std::views::keys(curves), ", ")));
  // All names of one curve are noted alike, and as the family's default if that is among them.
  const Kind kind = given->second;
  const bool is_default = std::ranges::count(curves, Named{fallback, kind}) > 0;
  noted(name, Json(is_default ? fallback : std::ranges::find(curves, kind, &Named::second)->first).dump());
  return {kind};
}

RotaryConfig ConfigReader::rotary(double default_theta) {
  const RotaryConfig rotary = read_rotary(fields, default_theta, model.max_positions);
  noted("rope_theta", rotary.theta);
  noted("rope_scaling", scaling_json(rotary).dump());
  write_rotary(rotary, exported);
  drop_nulls({"partial_rotary_factor"});
  return rotary;
}

bool ConfigReader::keep_null(std::string_view name) {
  if (!fields.is_null(name)) return false;
  exported[name] = nullptr;
  return true;
}

void ConfigReader::drop_nulls(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (fields.is_null(name)) exported.erase(name);
  }
}

void ConfigReader::refuse_override(std::string_view name, std::string_view objection) const {
  if (has_value(overrides, name)) fields.reject(name, objection);
}

}  // namespace lockstep
