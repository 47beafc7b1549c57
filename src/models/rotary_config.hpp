#pragma once

#include <optional>
#include <vector>

#include "models/config_fields.hpp"

namespace lockstep {

/// transformers 4 spells this `rope_theta` and `rope_scaling`; version 5 has only `rope_parameters`.
struct RotaryConfig {
  struct Llama3Scaling {
    double factor;
    double low_freq_factor;
    double high_freq_factor;
    int64_t original_positions;
  };
  double theta = 0;
  std::optional<Llama3Scaling> llama3{};
};

/// Reads either spelling, with the precedence that transformers 5 gives them.
RotaryConfig read_rotary(ConfigFields& fields, double default_theta, int64_t max_positions);
/// Writes both spellings, since each version of transformers needs its own.
void write_rotary(const RotaryConfig& rotary, Json& config);
/// The value of `rope_scaling`: null without scaling.
Json scaling_json(const RotaryConfig& rotary);

/// Replaces fields of `config`, such that a rotary override wins whichever spelling each side uses. An
/// override of the scaling that names no type changes just the fields that it has.
Json with_overrides(Json config, const Json& overrides);

/// Radians per position for each of the head_dim / 2 pairs, rounded at each step as transformers does.
std::vector<double> rotary_frequencies(const RotaryConfig& rotary, int64_t head_dim);

}  // namespace lockstep
