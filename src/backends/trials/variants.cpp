#include <fmt/format.h>

#include "backends/trials/cases.hpp"

namespace lockstep::trials {

std::vector<Variant> variants_of(const Case& each) {
  std::vector<Variant> variants;
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    const Example example = each.make(dtype);
    for (const Trial::Layout layout : all_layouts) {
      Trial trial(example, layout);
      const bool is_new = std::ranges::none_of(variants, [&](const Variant& known) {
        return known.trial.signature() == trial.signature() && known.trial.offsets() == trial.offsets();
      });
      if (is_new)
        variants.push_back({fmt::format("{}, {}", name_of(dtype), name_of(layout)), std::move(trial)});
    }
  }
  return variants;
}

}  // namespace lockstep::trials
