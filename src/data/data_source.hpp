#pragma once

#include <string>

#include "base/file.hpp"

namespace lockstep {

/// One entry of `data.train` or `data.validation`.
struct DataSource {
  Path path;                   ///< A file, or a pattern with `*`, `?` or `[...]`.
  std::string field = "text";  ///< Where a JSON Lines record keeps its document.

  bool operator==(const DataSource&) const = default;
};

}  // namespace lockstep
