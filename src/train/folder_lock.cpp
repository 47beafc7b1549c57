#include "train/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "base/error.hpp"

namespace lockstep {

std::string FolderLock::mark_of(const Path& run_dir) {
  std::string mark;
  std::ifstream(run_dir / ".lock") >> mark;
  return mark;
}

FolderLock::FolderLock(const Path& run_dir) {
  create_folder(run_dir);
  // A file, because NFS grants an exclusive lock only on something open for writing.
  file_ = Descriptor(::open((run_dir / ".lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (file_.number() >= 0 && ::flock(file_.number(), LOCK_EX | LOCK_NB) == 0) {
    if (mark_of(run_dir).empty()) OutputFile(run_dir / ".lock").write(std::to_string(std::random_device()()));
    return;
  }
  if (errno == EWOULDBLOCK) {
    refuse("{} is in use by another trainer. Wait for that one to end, or choose another output.dir.",
           run_dir.string());
  }
  refuse("{}: cannot lock the folder: {}. Choose another output.dir.", run_dir.string(),
         system_reason(errno));
}

}  // namespace lockstep
