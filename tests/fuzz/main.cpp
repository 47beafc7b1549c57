// libFuzzer's entry points. It leaves flags that begin with two hyphens to us:
//
//   lockstep-fuzz --target=NAME --write-seeds=FOLDER
//   lockstep-fuzz --target=NAME [-FLAG=VALUE...] [FOLDER... | FILE...]

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/error.hpp"
#include "base/file.hpp"
#include "fuzz/mutator.hpp"
#include "fuzz/target.hpp"

namespace lockstep::fuzz {
namespace {

constexpr std::string_view section_separator = "\n--section--\n";

Sections sections_of(const uint8_t* data, size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  Sections sections;
  for (size_t end = rest.find(section_separator); end != std::string_view::npos;
       end = rest.find(section_separator)) {
    sections.emplace_back(rest.substr(0, end));
    rest.remove_prefix(end + section_separator.size());
  }
  sections.emplace_back(rest);
  return sections;
}

std::string joined(const Sections& sections) {
  return fmt::to_string(fmt::join(sections, section_separator));
}

std::string_view flag_value(std::span<char*> arguments, std::string_view flag) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(flag)) return argument.substr(flag.size());
  }
  return {};
}

/// Null if there is none.
std::unique_ptr<Target> target_named(std::string_view name) {
  const std::map<std::string_view, std::unique_ptr<Target> (*)()> makers{{"safetensors", safetensors_target},
                                                                         {"npy", npy_target},
                                                                         {"token_index", token_index_target},
                                                                         {"checkpoint", checkpoint_target},
                                                                         {"tokenizer", tokenizer_target}};
  if (makers.contains(name)) return makers.at(name)();
  fmt::print(stderr, "Name a target with --target=NAME, one of:");
  for (const auto& [known, make] : makers) fmt::print(stderr, " {}", known);
  fmt::print(stderr, "\n");
  return nullptr;
}

/// A seed that is refused ends the process: a target that took no input would find nothing.
void write_seeds(const Target& target, const Path& folder) {
  create_folder(folder);
  for (size_t number = 0; const Sections& seed : target.seeds()) {
    OutputFile(folder / fmt::format("seed-{}", number++)).write(joined(seed));
    target.run(seed);
  }
}

/// libFuzzer's calls have no argument that could carry it.
struct Campaign {
  std::unique_ptr<Target> target;
  std::unique_ptr<Mutator> mutator;
};

Campaign& campaign() {
  static Campaign only;
  return only;
}

}  // namespace
}  // namespace lockstep::fuzz

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter, concurrency-mt-unsafe): the
// names and types are libFuzzer's, which has started no thread when it initializes.
extern "C" int LLVMFuzzerInitialize(int* count, char*** values) {
  using namespace lockstep::fuzz;
  const std::span arguments(*values, static_cast<size_t>(*count));
  auto& [target, mutator] = campaign();
  target = target_named(flag_value(arguments, "--target="));
  if (!target) std::exit(2);
  if (const std::string_view folder = flag_value(arguments, "--write-seeds="); !folder.empty()) {
    write_seeds(*target, folder);
    std::exit(0);
  }
  mutator = std::make_unique<Mutator>(target->seeds());
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace lockstep::fuzz;
  campaign().target->run(sections_of(data, size));
  return 0;
} catch (const lockstep::InputError&) {
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  using namespace lockstep::fuzz;
  Sections sections = sections_of(data, size);
  campaign().mutator->mutate(sections, seed);
  const std::string mutant = joined(sections).substr(0, capacity);
  std::ranges::copy(mutant, data);
  return mutant.size();
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter, concurrency-mt-unsafe)
