#pragma once

#include <vector>

#include "base/file.hpp"

namespace lockstep {

/// The files that a shell pattern matches, sorted by their bytes; refuses one that matches none. A part of
/// the path that exists as it is written is no pattern, so a folder may be called "run[1]". A path without
/// a pattern is returned as it is, whether or not it exists.
std::vector<Path> expand_glob(const Path& pattern);

}  // namespace lockstep
