#include "train/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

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

std::string FolderLock::leave_new_mark() const {
  std::string mark = fmt::format("{:010}", std::random_device()());
  if (::pwrite(file_.number(), mark.data(), mark.size(), 0) < 0 || ::fsync(file_.number()) != 0) {
    fail("cannot write to the run's folder: {}", system_reason(errno));
  }
  return mark;
}

FolderLock::FolderLock(const Path& run_dir) {
  create_folder(run_dir);
  // A file, because NFS grants an exclusive lock only on something open for writing.
  file_ = Descriptor(::open((run_dir / ".lock").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (file_.number() >= 0 && ::flock(file_.number(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) {
    refuse("{} is in use by another trainer. Wait for that one to end, or choose another output.dir.",
           run_dir.string());
  }
  refuse("{}: cannot lock the folder: {}. Choose another output.dir.", run_dir.string(),
         system_reason(errno));
}

}  // namespace lockstep
