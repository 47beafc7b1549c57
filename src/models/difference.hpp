#pragma once

#include <optional>
#include <string>

#include "models/model.hpp"

namespace lockstep {

/// A field of config.json, and its two values as JSON text.
struct ModelDifference {
  std::string field;
  std::string before;
  std::string after;
};

/// None if the two compute the same function and start from the same random weights.
std::optional<ModelDifference> first_difference(const Model& before, const Model& after);

}  // namespace lockstep
