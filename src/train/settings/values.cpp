#include "train/settings/values.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace lockstep::run_file {
namespace {

std::string lower_case_string(const Json& value) {
  return value.is_string() ? to_lower(value.get_ref<const std::string&>()) : "";
}

constexpr std::string_view fp32_range = "from 1.2e-38 to 3.4e38, which fp32 can hold";

bool is_positive_fp32(const Json& value) {
  return value.is_number() && value.get<double>() >= std::numeric_limits<float>::min() &&
         value.get<double>() <= std::numeric_limits<float>::max();
}

/// A shell expands neither a ~ in a file nor one in the middle of an argument.
Path from_home(const Given& given, std::string_view path) {
  const std::string home = environment_variable("HOME");
  if (path != "~" && !path.starts_with("~/")) given.must_be("a full path, or one that starts with ~/ or ./~");
  if (home.empty()) given.must_be("a full path, since HOME is not set");
  return fmt::format("{}{}", home, path.substr(1));
}

DataSource read_source(const Given& given) {
  if (!given.value.is_object()) return {Location{}.read(given)};
  DataSource source;
  for (const auto& [name, value] : given.value.items()) {
    if (name == "path") {
      source.path = Location{}.read(given.part(value));
    } else if (name == "field") {
      if (!value.is_string()) given.part(value).must_be("the name of a field, in quotes");
      source.field = value.get<std::string>();
    } else if (name == "weight") {
      source.weight = NotNegative{}.read(given.part(value));
    } else {
      refuse("{}: {} has the unknown key {}. Did you mean {}?", given.place, given.key, quote(name),
             nearest(name, std::array<std::string_view, 3>{"path", "field", "weight"}));
    }
  }
  if (source.path.empty()) given.must_be("a table with a path");
  return source;
}

std::vector<DataSource> read_sources(const Given& given) {
  if (!given.value.is_array()) return {read_source(given)};
  std::vector<DataSource> sources;
  sources.reserve(given.value.size());
  for (const Json& element : given.value) sources.push_back(read_source(given.part(element)));
  return sources;
}

bool has_weight(const DataSource& source) { return source.weight.has_value(); }

/// Without the entries that change nothing.
std::vector<BatchPhase> read_ramp(const Given& given) {
  constexpr std::string_view wanted =
      "a number, or a list of [first step, size] whose steps rise from 1, such as [[1, 64], [2001, 256]]";
  if (given.value.empty()) given.must_be(wanted);
  if (given.value.size() > ramp_limit) given.must_be(fmt::format("a ramp of at most {} entries", ramp_limit));
  std::vector<BatchPhase> ramp;
  int64_t previous_step = 0;
  for (const Json& pair : given.value) {
    if (!pair.is_array() || pair.size() != 2) given.must_be(wanted);
    const BatchPhase phase{Whole{0, step_limit}.read(given.part(pair[0])),
                           Whole{1, batch_extent_limit}.read(given.part(pair[1]))};
    if (ramp.empty() ? phase.first_step != 1 : phase.first_step <= previous_step) given.must_be(wanted);
    previous_step = phase.first_step;
    if (ramp.empty() || ramp.back().size != phase.size) ramp.push_back(phase);
  }
  return ramp;
}

}  // namespace

bool Flag::read(const Given& given) const {
  if (given.value.is_boolean()) return given.value.get<bool>();
  given.must_be("true or false, in lower case and without quotes");
}

int64_t Whole::read(const Given& given) const {
  const Json& value = given.value;
  const auto is_whole = [](double number) {
    return number == std::trunc(number) && std::abs(number) < 0x1p63;
  };
  if (value.is_number_integer() || (value.is_number_float() && is_whole(value.get<double>()))) {
    const auto number = value.get<int64_t>();
    if (number >= least && number <= most) return number;
  }
  given.must_be(most == Whole{}.most ? fmt::format("a whole number, {} or more", least)
                                     : fmt::format("a whole number from {} to {}", least, most));
}

double NotNegative::read(const Given& given) const {
  if (given.value == 0 || is_positive_fp32(given.value)) return given.value.get<double>();
  given.must_be(fmt::format("0, or a number {}", fp32_range));
}

double Positive::read(const Given& given) const {
  if (is_positive_fp32(given.value)) return given.value.get<double>();
  given.must_be(fmt::format("a number {}", fp32_range));
}

double Between::read(const Given& given) const {
  if (given.value.is_number() && given.value >= least && given.value <= most)
    return given.value.get<double>();
  given.must_be(fmt::format("a number from {} to {}", least, most));
}

size_t read_choice(const Given& given, std::span<const std::string_view> names) {
  const std::string name = lower_case_string(given.value);
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  given.must_be(fmt::format(R"(one of "{}")", fmt::join(names, R"(", ")")));
}

Path Location::read(const Given& given) const {
  std::string path;
  if (given.value.is_string()) {
    path = given.value.get<std::string>();
  } else if (given.value.is_primitive()) {
    path = given.text.value_or("");
  }
  if (path.empty() || path.find('\0') != std::string::npos) given.must_be("a path, in quotes");
  return path.starts_with('~') ? from_home(given, path) : given.folder / path;
}

std::optional<Path> OptionalLocation::read(const Given& given) const {
  if (given.value.is_string() && given.value.get_ref<const std::string&>().empty()) return std::nullopt;
  return Location{}.read(given);
}

std::string Overrides::read(const Given& given) const {
  if (!given.value.is_object()) given.must_be("a table of config.json's fields, such as {rope_theta = 5e5}");
  return json_text(given.value);
}

std::vector<DataSource> Sources::read(const Given& given) const {
  std::vector<DataSource> sources = read_sources(given);
  if (std::ranges::any_of(sources, has_weight)) {
    refuse("{}: {} has a weight, but each of its targets counts once. Remove the weight.", given.place,
           given.key);
  }
  return sources;
}

std::vector<DataSource> MixedSources::read(const Given& given) const {
  std::vector<DataSource> sources = read_sources(given);
  if (std::ranges::none_of(sources, has_weight)) return sources;
  if (const auto bare = std::ranges::find_if_not(sources, has_weight); bare != sources.end()) {
    refuse(
        "{}: {} has weights, but none for {}. Give each entry one, or remove them all to read the files as "
        "one stream.",
        given.place, given.key, bare->path.string());
  }
  std::erase_if(sources, [](const DataSource& source) { return source.weight == 0.0; });
  if (sources.empty()) refuse("{}: every weight of {} is 0. Raise one.", given.place, given.key);
  return sources;
}

ModelName NameOrLocation::read(const Given& given) const {
  Path path = Location{}.read(given);
  return {std::move(path),
          given.value.is_string() ? given.value.get<std::string>() : given.text.value_or("")};
}

std::vector<StepRange> StepRanges::read(const Given& given) const {
  constexpr std::string_view wanted = "a list of [first, last] with first <= last, such as [[100, 120]]";
  if (!given.value.is_array()) given.must_be(wanted);
  const Whole step{1, step_limit};
  std::vector<StepRange> ranges;
  for (const Json& pair : given.value) {
    if (!pair.is_array() || pair.size() != 2) given.must_be(wanted);
    ranges.push_back({step.read(given.part(pair[0])), step.read(given.part(pair[1]))});
    if (ranges.back().first > ranges.back().last) given.must_be(wanted);
  }
  std::ranges::sort(ranges);
  return ranges;
}

Json StepRanges::store(const std::vector<StepRange>& ranges) const {
  Json list = Json::array();
  for (const StepRange& range : ranges) list.push_back(Json::array({range.first, range.last}));
  return list;
}

std::vector<int64_t> StepList::read(const Given& given) const {
  const Json list = given.value.is_array() ? given.value : Json::array({given.value});
  std::vector<int64_t> steps;
  for (const Json& step : list) steps.push_back(Whole{1, step_limit}.read(given.part(step)));
  std::ranges::sort(steps);
  return steps;
}

std::vector<int64_t> Counts::read(const Given& given) const {
  if (!given.value.is_array()) given.must_be("a list of whole numbers, such as [3, 4, 4, 3]");
  std::vector<int64_t> counts;
  for (const Json& count : given.value) counts.push_back(Whole{0, 1 << 20}.read(given.part(count)));
  return counts;
}

void BatchSizes::read(const Given& given, TrainSettings& train) const {
  if (!given.value.is_array()) {
    train.global_batch = Whole{1, batch_extent_limit}.read(given);
    return;
  }
  train.ramp = read_ramp(given);
  train.global_batch = std::ranges::max(train.ramp, {}, &BatchPhase::size).size;
  if (train.ramp.size() == 1) train.ramp.clear();
}

Json BatchSizes::store(const TrainSettings& train) const {
  if (train.ramp.empty()) return train.global_batch;
  Json list = Json::array();
  for (const auto [first_step, size] : train.ramp) list.push_back(Json::array({first_step, size}));
  return list;
}

std::array<double, 2> Betas::read(const Given& given) const {
  const Json& list = given.value;
  const auto is_beta = [](const Json& beta) {
    return beta.is_number() && beta >= 0 && beta < 1 && beta.get<float>() < 1;
  };
  if (!list.is_array() || list.size() != 2 || !is_beta(list[0]) || !is_beta(list[1])) {
    given.must_be("two numbers, each at least 0 and below 1 even in fp32, such as [0.9, 0.95]");
  }
  return {list[0].get<double>(), list[1].get<double>()};
}

std::array<ParallelSettings::Axis, 4> AxisOrder::read(const Given& given) const {
  constexpr std::string_view wanted = R"(a list of "tp", "cp", "pp" and "dp", each once)";
  const Choice<ParallelSettings::Axis> axis{
      {ParallelSettings::axis_names.begin(), ParallelSettings::axis_names.end()}};
  auto order = ParallelSettings{}.order;
  if (!given.value.is_array() || given.value.size() != order.size()) given.must_be(wanted);
  for (size_t i = 0; i < order.size(); ++i) order[i] = axis.read(given.part(given.value[i]));
  if (!std::ranges::is_permutation(order, ParallelSettings{}.order)) given.must_be(wanted);
  return order;
}

Json AxisOrder::store(const std::array<ParallelSettings::Axis, 4>& order) const {
  Json names = Json::array();
  for (const ParallelSettings::Axis axis : order)
    names.push_back(ParallelSettings::axis_names.at(static_cast<size_t>(axis)));
  return names;
}

}  // namespace lockstep::run_file
