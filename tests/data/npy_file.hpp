#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::testing {

/// The start of a .npy file of version 1.
inline std::string npy_header(std::string_view descr, std::string_view shape, bool fortran_order = false) {
  const std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", descr,
                                       fortran_order ? "True" : "False", shape);
  return fmt::format("\x93NUMPY\x01{0}{1}{0}{2:117}\n", '\0', char{118}, dict);
}

template <class Integer>
std::string raw_bytes(const std::vector<Integer>& ids) {
  return {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(Integer)};
}

/// What comes before `dict` in a file of version 2.
inline std::string npy_preamble(std::string_view dict) {
  return std::string("\x93NUMPY\x02\0", 8) + raw_bytes<uint32_t>({static_cast<uint32_t>(dict.size())});
}

template <class Integer>
std::string npy_file(const std::vector<Integer>& ids) {
  const std::string descr = fmt::format("{}{}{}", sizeof(Integer) == 1 ? '|' : '<',
                                        std::is_signed_v<Integer> ? 'i' : 'u', sizeof(Integer));
  return npy_header(descr, fmt::format("({},)", ids.size())) + raw_bytes(ids);
}

}  // namespace lockstep::testing
