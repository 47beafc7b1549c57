#pragma once

#include <map>
#include <string>

#include "base/file.hpp"
#include "models/model.hpp"

// What a model's Hugging Face tensors tell about its parameters, each of which may hold several of them.

namespace lockstep {

/// Each parameter's number of elements, by name.
std::map<std::string, int64_t> parameter_elements(const Model& model);
/// Refuses unless the parameters of both models hold tensors of the same shapes in the same places.
void require_same_layout(const Model& stored, const Model& wanted, const Path& checkpoint);

}  // namespace lockstep
