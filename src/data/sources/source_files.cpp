#include "data/sources/source_files.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "data/sources/glob.hpp"

namespace lockstep {
namespace {

constexpr int64_t lfs_pointer_limit_bytes = 1024;

/// What people and tools put beside a data set to describe it.
bool describes_data(const Path& path) {
  constexpr std::array<std::string_view, 5> stems = {"readme", "license", "licence", "copying", "citation"};
  constexpr std::array<std::string_view, 4> stem_extensions = {"", ".md", ".txt", ".cff"};
  constexpr std::array<std::string_view, 8> names = {
      "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json",
      "meta.pkl",          "_success",           "md5sums",           "sha256sums"};
  const auto has = [](const auto& list, const Path& part) {
    return std::ranges::find(list, to_lower(part.string())) != list.end();
  };
  return has(names, path.filename()) || (has(stems, path.stem()) && has(stem_extensions, path.extension()));
}

void warn_of_left_out(const Path& folder, std::span<const std::string> names, Log& log) {
  constexpr size_t most_named = 5;
  const size_t named = std::min(names.size(), most_named);
  log.warn(fmt::format(
      "{}: left out {}{}, as describing the data. To read such a file, name it or match it with a pattern.",
      folder.string(), fmt::join(names.first(named), ", "),
      named < names.size() ? fmt::format(" and {} more", names.size() - named) : ""));
}

std::vector<std::string> data_files_in(const Path& folder, Log* log) {
  std::vector<std::string> files;
  std::vector<std::string> left_out;
  for (std::string& file : files_below(folder)) {
    if (describes_data(file)) {
      left_out.push_back(Path(file).lexically_relative(folder));
    } else {
      files.push_back(std::move(file));
    }
  }
  if (!left_out.empty() && log != nullptr) warn_of_left_out(folder, left_out, *log);
  if (files.empty()) refuse("{}: the folder holds no data file. Check the path.", folder.string());

  const auto is_text = [](const std::string& file) { return file_format_of(file) == FileFormat::text; };
  const auto structured = std::ranges::find_if_not(files, is_text);
  if (structured == files.end()) return files;
  for (const std::string& file : files) {
    if (!is_text(file) || inner_extension_of(file) == ".txt") continue;
    refuse(
        R"({}: it would be learned as text, in a folder that holds data such as {}. Choose the files with a pattern, as in "{}".)",
        file, *structured, (folder / "**" / "*").string() + Path(*structured).extension().string());
  }
  return files;
}

std::vector<std::string> files_named_by(const Path& path, Log* log) {
  if (is_folder(path)) return data_files_in(path, log);
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    const Path index = companion_of(path.string() + ".idx", ".idx");
    if (std::filesystem::exists(index, ignored)) return {index};
  }
  return expand_glob(path);
}

}  // namespace

std::vector<SourceFile> list_source_files(std::span<const DataSource> sources, Log* log) {
  std::vector<SourceFile> files;
  for (const DataSource& source : sources) {
    std::set<std::string> pairs;
    for (std::string& name : files_named_by(source.path, log)) {
      FileIdentity identity = identity_of(name);
      const FileFormat format = file_format_of(name);
      if (format == FileFormat::megatron && inner_extension_of(name) == ".idx") {
        name = companion_of(name, ".bin");
        identity = identity_of(name);
      }
      if (format == FileFormat::megatron && !pairs.insert(name).second) continue;
      if (identity.bytes == 0) refuse_empty(name);
      // The readers of binary formats would call a pointer damaged.
      const bool is_binary = format != FileFormat::text && format != FileFormat::json_lines;
      if (is_binary && identity.bytes < lfs_pointer_limit_bytes) refuse_lfs_pointer(name);
      files.push_back({std::move(name), format, identity, &source});
    }
  }
  return files;
}

std::string place_in(const SourceFile& file, int64_t line) {
  return fmt::format("{}, {} {}", file.path, file.format == FileFormat::parquet ? "row" : "line", line);
}

}  // namespace lockstep
