#pragma once

#include <span>
#include <string>

#include "train/report/metrics.hpp"

namespace lockstep {

/// A chart of `height` lines and two for the step axis, each of at most `width` columns (at least 32) and
/// ending in a newline. The points are finite, and one for each step in order. Fewer than two give an empty
/// string.
std::string draw_loss_curve(std::span<const LossPoint> points, int width, int height);

}  // namespace lockstep
