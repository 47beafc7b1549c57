#pragma once

#include "models/config_fields.hpp"
#include "models/model.hpp"

namespace lockstep {

/// As read_llama.
Model read_mixtral(ConfigFields& fields, Json& exported);

}  // namespace lockstep
