#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "base/shape.hpp"

namespace lockstep {

/// An index into Graph::values.
using ValueId = size_t;

enum class Side : uint8_t { inputs, outputs, updates };

/// One T for each operand of an op. (GCC 12 crashes on plain braces as these defaults.)
template <class T>
struct Operands {
  std::vector<T> inputs = std::vector<T>();   ///< Read.
  std::vector<T> outputs = std::vector<T>();  ///< Written whole. What they held before is garbage.
  std::vector<T> updates =
      std::vector<T>();  ///< State that outlives the op, changed in place: gradient sums, caches.

  const std::vector<T>& on(Side side) const {
    if (side == Side::inputs) return inputs;
    return side == Side::outputs ? outputs : updates;
  }

  /// Calls `visit(operand, side)`, inputs first and updates last.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Side side : {Side::inputs, Side::outputs, Side::updates}) {
      for (const T& operand : on(side)) visit(operand, side);
    }
  }

  template <class Convert>
  auto map(Convert convert) const {
    Operands<std::decay_t<std::invoke_result_t<Convert, const T&>>> result;
    for (const T& operand : inputs) result.inputs.push_back(convert(operand));
    for (const T& operand : outputs) result.outputs.push_back(convert(operand));
    for (const T& operand : updates) result.updates.push_back(convert(operand));
    return result;
  }

  bool operator==(const Operands&) const = default;
};

using Types = Operands<TensorType>;

}  // namespace lockstep
