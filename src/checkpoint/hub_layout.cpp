#include "checkpoint/hub_layout.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace lockstep {
namespace {

/// By parameter and first element.
using HubLayout = std::map<std::pair<std::string, int64_t>, const HubTensor*>;

HubLayout layout_of(const Model& model) {
  HubLayout layout;
  for (const HubTensor& tensor : model.hub_tensors) {
    const bool is_new = layout.emplace(std::pair(tensor.parameter, tensor.first), &tensor).second;
    LOCKSTEP_CHECK(is_new, "{} overlaps another tensor of {}", tensor.name, tensor.parameter);
  }
  return layout;
}

std::string label_of(const HubTensor& tensor) {
  return tensor.first == 0 ? tensor.parameter : fmt::format("{} (in {})", tensor.name, tensor.parameter);
}

}  // namespace

std::map<std::string, int64_t> parameter_elements(const Model& model) {
  std::map<std::string, int64_t> elements;
  for (const auto& [place, tensor] : layout_of(model)) {
    int64_t& so_far = elements[tensor->parameter];
    LOCKSTEP_CHECK(tensor->first == so_far, "the tensors of {} do not tile it", tensor->parameter);
    so_far += tensor->elements();
  }
  return elements;
}

void require_same_layout(const Model& stored, const Model& wanted, const Path& checkpoint) {
  constexpr std::string_view remedy = "Stored weights fit only the sizes in the checkpoint's config.json.";
  HubLayout unclaimed = layout_of(stored);
  for (const HubTensor& tensor : wanted.hub_tensors) {
    const auto entry = unclaimed.extract({tensor.parameter, tensor.first});
    if (!entry) refuse("{}: the tensor {} is missing. {}", checkpoint.string(), label_of(tensor), remedy);
    if (entry.mapped()->shape != tensor.shape) {
      refuse("{}: the tensor {} has the shape [{}], but the model needs [{}]. {}", checkpoint.string(),
             label_of(tensor), fmt::join(entry.mapped()->shape, ", "), fmt::join(tensor.shape, ", "), remedy);
    }
  }
  if (!unclaimed.empty()) {
    refuse("{}: the model has no place for the tensor {}. {}", checkpoint.string(),
           label_of(*unclaimed.begin()->second), remedy);
  }
}

}  // namespace lockstep
