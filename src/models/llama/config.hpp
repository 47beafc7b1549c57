#pragma once

#include "models/config_fields.hpp"
#include "models/model.hpp"

namespace lockstep {

/// Fills in what is particular to the family, and completes `exported`, which starts as the config itself.
Model read_llama(ConfigFields& fields, Json& exported);

}  // namespace lockstep
