#pragma once

#include <string>

#include "compile/job.hpp"

namespace lockstep {

/// A line for each rank, with a strip for each thing that the layout splits, filled where the rank holds it.
std::string draw_layout(const Job& job);

}  // namespace lockstep
