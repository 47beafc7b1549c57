#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "train/settings/given.hpp"
#include "train/settings/settings.hpp"

namespace lockstep::run_file {

struct Key {
  std::string_view name;
  std::function<void(const Given&, Settings&)> read;
  /// The value's form in a recipe. Empty for a key that is not part of one.
  std::function<Json(const Settings&)> store = nullptr;
  /// The same for every key that has such a form, in a recipe or not.
  std::function<Json(const Settings&)> show = nullptr;
};

/// Every key of the run file.
std::span<const Key> keys();
/// Null for an unknown name.
const Key* find_key(std::string_view name);

}  // namespace lockstep::run_file
