#pragma once

#include "models/llama/llama.hpp"
#include "models/model.hpp"

namespace lockstep {

std::vector<HubTensor> hub_tensors_of(const Llama& llama);

}  // namespace lockstep
