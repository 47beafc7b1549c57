#include "plan/cluster/accelerator.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "train/settings/values.hpp"

namespace lockstep::plan {
namespace {

constexpr int64_t accelerator_format = 1;
constexpr double gib = 0x1p30;
constexpr double microsecond = 1e-6;

/// A number of the file, and where it goes.
struct Figure {
  std::string key;
  double* value;
  double unit;
  run_file::Between range;
  bool is_whole = false;
};

void add_kernel_figures(std::vector<Figure>& figures, const std::string& table, KernelRates& rates) {
  constexpr run_file::Between share{1e-3, 10};  // Caches can beat the memory's bandwidth.
  constexpr run_file::Between size{0, 1e6};
  figures.insert(figures.end(), {{table + ".products", &rates.products, 1, share},
                                 {table + ".product_half_side", &rates.product_half_side, 1, size},
                                 {table + ".attention", &rates.attention, 1, share},
                                 {table + ".attention_half_keys", &rates.attention_half_keys, 1, size},
                                 {table + ".attention_half_width", &rates.attention_half_width, 1, size},
                                 {table + ".integer_tops", &rates.integer_ops, 1e12, {1e-6, 1e6}},
                                 {table + ".draw_ops", &rates.draw_ops, 1, size},
                                 {table + ".rows", &rates.rows, 1, share},
                                 {table + ".streams", &rates.streams, 1, share},
                                 {table + ".launch_us", &rates.launch_s, microsecond, size}});
}

/// Each once, and those of a table together.
std::vector<Figure> figures_of(Accelerator& a) {
  constexpr run_file::Between rate{1e-6, 1e7};
  constexpr run_file::Between amount{0, 1 << 20};
  std::vector<Figure> figures{{"memory.gib", &a.memory_bytes, gib, rate},
                              {"memory.reserved_gib", &a.reserved_bytes, gib, amount},
                              {"memory.gbyte_per_s", &a.memory_bytes_per_s, 1e9, rate},
                              {"memory.cache_mib", &a.cache_bytes, 0x1p20, amount},
                              {"device.cores", &a.cores, 1, amount, true},
                              {"device.spread", &a.spread, 1, {0, 1}},
                              {"device.overlap_cost", &a.overlap_cost, 1, {0, 1}},
                              {"device.failures_per_year", &a.failures_per_year, 1, {0, 1e4}},
                              {"link.gbyte_per_s", &a.link.bytes_per_s, 1e9, rate},
                              {"link.efficiency", &a.link.efficiency, 1, {1e-3, 1}},
                              {"link.latency_us", &a.link.latency_s, microsecond, amount},
                              {"link.start_us", &a.transfer_start_s, microsecond, amount},
                              {"link.per_node", &a.per_node, 1, {1, 1 << 20}, true},
                              {"link.torus_dimensions", &a.torus_dimensions, 1, {0, 6}, true},
                              {"link.torus_wraps_from", &a.torus_wraps_from, 1, amount, true},
                              {"link.per_pod", &a.per_pod, 1, amount, true},
                              {"network.gbit", &a.network.bytes_per_s, 1e9 / 8, rate},
                              {"network.efficiency", &a.network.efficiency, 1, {1e-3, 1}},
                              {"network.latency_us", &a.network.latency_s, microsecond, amount},
                              {"network.switch_us", &a.switch_latency_s, microsecond, amount}};
  for (const auto& [table, rates] : {std::pair{"bf16", &a.bf16}, {"fp32", &a.fp32}}) {
    figures.push_back({std::string(table) + ".tflops", &rates->peak_flops, 1e12, rate});
    add_kernel_figures(figures, table, *rates);
  }
  return figures;
}

void read_words(const run_file::Given& given, Accelerator& accelerator) {
  const Json& value = given.value;
  if (given.key == "format") {
    if (value != accelerator_format) given.must_be("1. A later format needs a newer Lockstep");
  } else if (given.key == "description") {
    if (!value.is_string()) given.must_be("a string");
    accelerator.description = value;
  } else {
    if (!value.is_array() || !std::ranges::all_of(value.get_ref<const Json::array_t&>(), &Json::is_string))
      given.must_be("a list of strings");
    accelerator.sources = value;
  }
}

Accelerator with_keys(Accelerator accelerator, const run_file::GivenKeys& keys) {
  // [kernels] comes first, so that a precision's own table overrides it.
  std::vector<Figure> figures;
  add_kernel_figures(figures, "kernels", accelerator.bf16);
  add_kernel_figures(figures, "kernels", accelerator.fp32);
  std::ranges::move(figures_of(accelerator), std::back_inserter(figures));

  constexpr std::array<std::string_view, 3> words{"format", "description", "sources"};
  std::vector<std::string_view> known(words.begin(), words.end());
  known.emplace_back("like");
  for (const auto& [key, value, unit, range, is_whole] : figures) {
    known.push_back(key);
    const auto given = keys.find(key);
    if (given == keys.end()) continue;
    *value = range.read(given->second) * unit;
    if (is_whole && *value != std::floor(*value)) given->second.must_be("a whole number");
  }
  for (const auto& [key, given] : keys) {
    if (std::ranges::count(words, key) > 0) read_words(given, accelerator);
    if (std::ranges::count(known, key) > 0) continue;
    refuse("{}: unknown key {}. Did you mean {}? docs/clusters.md lists the keys.", given.place, quote(key),
           nearest(key, known));
  }
  return accelerator;
}

std::string built_in_names() {
  std::vector<std::string_view> names;
  for (const EmbeddedFile& file : accelerator_files()) names.push_back(file.stem());
  return fmt::to_string(fmt::join(names, ", "));
}

std::optional<Accelerator> built_in(std::string_view name) {
  const std::optional<EmbeddedFile> file = find_by_stem(accelerator_files(), to_lower(name));
  if (!file) return std::nullopt;
  Accelerator accelerator = with_keys(usual_constants(), run_file::read_toml(file->text, file->name));
  accelerator.name = file->stem();
  return accelerator;
}

Accelerator read_accelerator(const Path& path) {
  const run_file::GivenKeys keys = run_file::read_toml_file(path);
  std::optional<Accelerator> base = usual_constants();
  if (const auto like = keys.find("like"); like != keys.end()) {
    base = built_in(like->second.value.is_string() ? like->second.value.get<std::string>() : "");
    if (!base) like->second.must_be("one of " + built_in_names());
  }
  Accelerator accelerator = with_keys(*base, keys);
  accelerator.name = path.stem();
  for (const Figure& figure : figures_of(accelerator)) {
    if (*figure.value == 0 && figure.range.least > 0)
      refuse("{}: {} is missing. Add it, or take the rest from a built-in accelerator: like = \"h100-sxm\".",
             path.string(), figure.key);
  }
  return accelerator;
}

}  // namespace

Accelerator usual_constants() {
  const EmbeddedFile& file = constants_files().front();
  return with_keys({}, run_file::read_toml(file.text, file.name));
}

Accelerator open_accelerator(const ModelName& name) {
  if (std::optional<Accelerator> accelerator = built_in(name.written)) return *accelerator;
  if (std::error_code ignored; !std::filesystem::exists(name.path, ignored)) {
    refuse("cluster.accelerator is {}, which is neither a file nor one of: {}.", quote(name.written),
           built_in_names());
  }
  return read_accelerator(name.path);
}

std::string to_toml(const Accelerator& accelerator) {
  std::string text = fmt::format("format = {}\ndescription = {}\nsources = {}\n", accelerator_format,
                                 Json(accelerator.description).dump(), Json(accelerator.sources).dump());
  std::string table;
  for (Accelerator copy = accelerator; const Figure& figure : figures_of(copy)) {
    const size_t dot = figure.key.find('.');
    if (table != figure.key.substr(0, dot))
      text += fmt::format("\n[{}]\n", table = figure.key.substr(0, dot));
    text += fmt::format("{} = {:.{}g}\n", figure.key.substr(dot + 1), *figure.value / figure.unit,
                        figure.is_whole ? 9 : 5);
  }
  return text;
}

}  // namespace lockstep::plan
