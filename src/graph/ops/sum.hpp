#pragma once

#include "graph/op_rules.hpp"

namespace lockstep::ops {

/// a, b -> a + b, which may take b's place.
struct Add : OpRules {
  static constexpr std::string_view name = "add";

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const;
  void differentiate(Backward& backward) const;
  Placements place(const Types& types, std::span<const Placement> arriving) const;
  Storage storage() const { return {.overwrites = {{0, 1}}}; }
};

/// Inputs of one shape -> the sum of the first `terms` of them, which may take the first one's place.
///
/// Each operand is fp32 or bf16. They are added in order, in fp32, and rounded once. One term is a copy, and
/// none gives zeros.
struct Sum : OpRules {
  static constexpr std::string_view name = "sum";
  size_t terms = 1;

  std::vector<TensorType> infer(std::span<const TensorType> inputs) const { return {inputs[0]}; }
  Storage storage() const { return {.overwrites = {{0, 0}}}; }
  bool operator==(const Sum&) const = default;
};

/// term[...]; adds it to sum[...]. The two are fp32 and fp32, fp32 and bf16, bf16 and bf16, or both fixed64.
struct Accumulate : OpRules {
  static constexpr std::string_view name = "accumulate";

  Placements place(const Types& types, std::span<const Placement> arriving) const;
};

/// Sets its one update, of any type, to zero.
struct Clear : OpRules {
  static constexpr std::string_view name = "clear";

  Cost cost(const Types& types) const { return {0, static_cast<double>(types.updates[0].bytes())}; }
};

}  // namespace lockstep::ops
