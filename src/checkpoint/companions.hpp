#pragma once

#include <map>
#include <string>

#include "base/file.hpp"

namespace lockstep {

/// The tokenizer's and generator's files, which travel with a model unchanged: contents by file name.
/// They are held in memory because the checkpoint that they came from may be pruned.
using Companions = std::map<std::string, std::string>;

/// Those that `folder` has.
Companions read_companions(const Path& folder);

}  // namespace lockstep
