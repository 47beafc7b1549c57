#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

namespace lockstep {
namespace {

/// A first pass that builds nothing. The library's own hook for watching the depth rescans a container
/// each time that an object in it ends, which is quadratic in a safetensors header's tensors.
class DepthGuard final : public nlohmann::json_sax<Json> {
 public:
  explicit DepthGuard(std::string_view origin) : origin_(origin) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return descend(1); }
  bool end_object() override { return descend(-1); }
  bool start_array(size_t /*size*/) override { return descend(1); }
  bool end_array() override { return descend(-1); }

  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& error) override {
    std::string_view reason = error.what();  // "[json.exception.parse_error.101] parse error at line ..."
    reason.remove_prefix(reason.find(' ') + 1);
    refuse("{}: not valid JSON: {}. Correct it, or fetch the file again if it was cut short.", origin_,
           reason.substr(0, 300));
  }

 private:
  bool descend(int levels) {
    depth_ += levels;
    if (depth_ > json_depth_limit) {
      refuse("{}: the JSON is nested more than {} levels deep. Check that it is the right file.", origin_,
             json_depth_limit);
    }
    return true;
  }

  std::string_view origin_;
  int depth_ = 0;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  refuse_wide_characters(text, origin);
  DepthGuard guard(origin);
  Json::sax_parse(text, &guard);
  return Json::parse(text);
}

Json read_json_object(const Path& path) {
  const std::string text = read_file(path, json_file_limit_bytes);
  if (text.empty()) refuse("{}: the file is empty. It should hold a JSON object.", path.string());
  Json value = parse_json(text, path.string());
  if (!value.is_object()) {
    refuse("{}: it holds a JSON {}, and should hold an object.", path.string(), value.type_name());
  }
  return value;
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string shown(const Json& value) {
  if (value.is_string()) return quote(value.get_ref<const std::string&>());
  constexpr size_t longest = 200;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

}  // namespace lockstep
