#pragma once

#include <functional>

#include "models/llama/llama.hpp"
#include "models/model.hpp"

namespace lockstep {

/// `add(ours, theirs, shape, first)` lists a tensor of one layer, given both its names within that layer.
using AddHubTensor =
    std::function<void(std::string_view, std::string_view, const std::vector<int64_t>&, int64_t)>;

std::vector<HubTensor> hub_tensors_of(const Llama& llama);
/// For a family that differs only in its feed-forward layers.
std::vector<HubTensor> hub_tensors_of(const Llama& llama,
                                      const std::function<void(const AddHubTensor&)>& add_mlp);

}  // namespace lockstep
