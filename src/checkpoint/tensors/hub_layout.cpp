#include "checkpoint/tensors/hub_layout.hpp"

#include <fmt/ranges.h>

#include "base/error.hpp"

namespace lockstep {
namespace {

/// By parameter and first element.
using HubLayout = std::map<std::pair<std::string, int64_t>, PartPlace>;

HubLayout layout_of(const Model& model) {
  HubLayout layout;
  for (const HubTensor& tensor : model.hub_tensors) {
    for (const PartPlace& place : places_of_parts(tensor)) {
      const bool is_new = layout.emplace(std::pair(place.part->parameter, place.part->first), place).second;
      LOCKSTEP_CHECK(is_new, "{} overlaps another tensor of {}", tensor.name, place.part->parameter);
    }
  }
  return layout;
}

std::string label_of(const PartPlace& place) {
  const HubPart& part = *place.part;
  if (place.tensor->parts.size() > 1) return fmt::format("{} (for {})", place.tensor->name, part.parameter);
  return part.first == 0 ? part.parameter : fmt::format("{} (in {})", place.tensor->name, part.parameter);
}

constexpr std::string_view layout_remedy =
    "Stored weights fit only the sizes in the checkpoint's config.json.";

void require_same_part(const PartPlace& stored, const PartPlace& wanted, const Path& checkpoint) {
  if (stored.tensor->shape != wanted.tensor->shape) {
    refuse("{}: the tensor {} has the shape [{}], but the model needs [{}]. {}", checkpoint.string(),
           label_of(wanted), fmt::join(stored.tensor->shape, ", "), fmt::join(wanted.tensor->shape, ", "),
           layout_remedy);
  }
  if (stored.elements() != wanted.elements()) {
    refuse("{}: the tensor {} has {} elements, but the model needs {}. {}", checkpoint.string(),
           label_of(wanted), stored.elements(), wanted.elements(), layout_remedy);
  }
}

}  // namespace

std::vector<PartPlace> places_of_parts(const HubTensor& tensor) {
  int64_t period = 0;
  for (const HubPart& part : tensor.parts) {
    LOCKSTEP_CHECK(part.run > 0, "{} has an empty part", tensor.name);
    period += part.run;
  }
  LOCKSTEP_CHECK(period > 0 && tensor.elements() % period == 0, "the parts of {} do not fill it",
                 tensor.name);
  LOCKSTEP_CHECK(!tensor.transposed || tensor.shape.size() == 2, "{} is no matrix", tensor.name);
  std::vector<PartPlace> places;
  places.reserve(tensor.parts.size());
  for (int64_t offset = 0; const HubPart& part : tensor.parts) {
    places.push_back({&tensor, &part, offset, period});
    offset += part.run;
  }
  return places;
}

std::map<std::string, int64_t> parameter_elements(const Model& model) {
  std::map<std::string, int64_t> elements;
  for (const auto& [start, place] : layout_of(model)) {
    int64_t& so_far = elements[start.first];
    LOCKSTEP_CHECK(start.second == so_far, "the tensors of {} do not tile it", start.first);
    so_far += place.elements();
  }
  return elements;
}

void require_same_layout(const Model& stored, const Model& wanted, const Path& checkpoint) {
  HubLayout unclaimed = layout_of(stored);
  for (const HubTensor& tensor : wanted.hub_tensors) {
    for (const PartPlace& place : places_of_parts(tensor)) {
      const auto entry = unclaimed.extract({place.part->parameter, place.part->first});
      if (!entry)
        refuse("{}: the tensor {} is missing. {}", checkpoint.string(), label_of(place), layout_remedy);
      require_same_part(entry.mapped(), place, checkpoint);
    }
  }
  if (!unclaimed.empty()) {
    refuse("{}: the model has no place for the tensor {}. {}", checkpoint.string(),
           label_of(unclaimed.begin()->second), layout_remedy);
  }
}

}  // namespace lockstep
