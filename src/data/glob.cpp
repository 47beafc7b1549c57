#include "data/glob.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace lockstep {
namespace {

bool has_wildcard(const Path& path) { return path.native().find_first_of("*?[") != std::string::npos; }

void add_matches(const Path& folder, const Path& part, std::vector<Path>& matches) {
  std::error_code error;
  // A broken link counts, so that it is reported when it is opened and not left out in silence.
  if (std::filesystem::exists(std::filesystem::symlink_status(folder / part, error))) {
    matches.push_back(folder / part);
    return;
  }
  const Path listed = folder.empty() ? "." : folder;
  if (!std::filesystem::is_directory(listed, error)) return;
  for (const auto& entry : std::filesystem::directory_iterator(listed, error)) {
    const Path name = entry.path().filename();
    if (::fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) == 0) matches.push_back(folder / name);
  }
  if (error)
    refuse("{}: cannot list the folder: {}. Check its permissions.", listed.string(), error.message());
}

}  // namespace

std::vector<Path> expand_glob(const Path& pattern) {
  if (!has_wildcard(pattern)) return {pattern};
  std::vector<Path> matches(1);
  for (const Path& part : pattern) {
    if (part == "**")
      refuse("{}: ** is not supported. Write a * for each level of folders.", pattern.string());
    for (const Path& folder : std::exchange(matches, {})) add_matches(folder, part, matches);
  }
  std::error_code ignored;
  std::erase_if(matches, [&](const Path& match) { return std::filesystem::is_directory(match, ignored); });
  if (matches.empty()) refuse("{}: no file matches it. Check the path.", pattern.string());
  std::ranges::sort(matches, {}, &Path::native);
  return matches;
}

}  // namespace lockstep
