#pragma once

#include "backends/cpu/products/multiplier.hpp"

namespace lockstep::cpu {

/// Our own bf16 kernel, on the AVX-512 instruction that multiplies pairs. Unlike oneDNN's, it takes any shape
/// and adds to its result, which counts on tiles as small as attention's.
class PairMultiplier final : public Multiplier {
 public:
  /// It cannot run elsewhere.
  static bool suits_this_machine();

  PairMultiplier();
  void expect(const ProductShape& /*shape*/) override {}

 private:
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool adds, Scratch scratch) const override;
};

}  // namespace lockstep::cpu
