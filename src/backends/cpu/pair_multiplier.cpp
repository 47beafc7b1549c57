#include "backends/cpu/pair_multiplier.hpp"

#include "backends/cpu/vector/copy.hpp"
#include "backends/cpu/vector/multiply.hpp"
#include "backends/cpu/vector/pairs.hpp"

namespace lockstep::cpu {

bool PairMultiplier::suits_this_machine() {
  return vector::target_name() == "AVX3" && vector::has_fast_pairs();
}

PairMultiplier::PairMultiplier()
    : Multiplier({DType::bf16, vector::pair_panel_width, false, {2 * vector::strip_rows, 256, 512}}) {}

void PairMultiplier::run(const Matrix& a, const Panels& b, const Matrix& c, bool adds,
                         Scratch scratch) const {
  Matrix by_row = a;
  if (a.column_stride != 1) {
    by_row = scratch.take_matrix(a.dtype, a.rows, a.columns);
    vector::copy(a, by_row);
  }
  vector::multiply_pairs(by_row, b, c, adds);
}

}  // namespace lockstep::cpu
