#pragma once

#include "base/file.hpp"

namespace lockstep {

/// Makes this process a run folder's only trainer, until it ends in whatever way.
class FolderLock {
 public:
  /// Creates the folder if need be. Refuses if another trainer holds it.
  explicit FolderLock(const Path& run_dir);

  /// Equal on two machines if they see one folder that has been locked, and not two of the same name.
  static std::string mark_of(const Path& run_dir);

 private:
  Descriptor file_;
};

}  // namespace lockstep
