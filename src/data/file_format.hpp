#pragma once

#include <cstdint>
#include <string_view>

#include "base/file.hpp"

namespace lockstep {

enum class FileFormat : uint8_t { text, json_lines, npy };

/// Goes by the extension. Refuses an empty file, and one that would be learned as if it were text though it
/// is something else. Looks only at the start of `contents`.
FileFormat file_format_of(const Path& path, std::string_view contents);

}  // namespace lockstep
