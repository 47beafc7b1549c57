#pragma once

#include "base/file.hpp"

namespace lockstep {

/// Makes this process a run folder's only trainer, until it ends in whatever way.
class FolderLock {
 public:
  /// Creates the folder if need be. Refuses if another trainer holds it.
  explicit FolderLock(const Path& run_dir);

  // Another machine reads the new mark only if it sees this very folder, and not a copy.
  std::string leave_new_mark() const;
  static std::string mark_of(const Path& run_dir);

 private:
  Descriptor file_;
};

}  // namespace lockstep
