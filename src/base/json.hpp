#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/file.hpp"

namespace lockstep {

/// Keeps keys in sorted order. A source file that looks inside one includes <nlohmann/json.hpp>.
using Json = nlohmann::json;

inline constexpr int64_t json_file_limit_bytes = int64_t{100} << 20;
inline constexpr int json_depth_limit = 64;

/// Refuses malformed or too deeply nested text, naming `origin` and the place.
Json parse_json(std::string_view text, std::string_view origin);
/// The same for a file, which must hold an object.
Json read_json_object(const Path& path);
/// On one line. Bytes that are not UTF-8, as in some paths, become U+FFFD.
std::string json_text(const Json& value);
/// A value made fit for a message.
std::string shown(const Json& value);

}  // namespace lockstep
