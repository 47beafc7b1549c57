#pragma once

#include <span>

#include "compile/schedules/schedule.hpp"

namespace lockstep {

/// Cuts the sections (the embedding, each layer, the head) into the shape's stages, of which there may be
/// no more than sections. None is empty. The busiest stage is as light as it can be; given that, the stages
/// are as even as they can be; and sections then move between equally good cuts to even out the ranks'
/// totals.
std::vector<Range> balanced_stages(std::span<const double> section_costs, const PipelineShape& shape);

}  // namespace lockstep
