#pragma once

#include <memory>
#include <string>

#include "backends/cpu/products/multiplier.hpp"

namespace lockstep::cpu {

std::string onednn_version();
/// Whether oneDNN has fast products of this type on packed tiles: with AVX-512 for fp32, and with its bf16
/// instructions for bf16.
bool onednn_is_native(DType dtype);
/// Whether it multiplies bf16 on Intel's matrix units.
bool onednn_has_amx();

/// The layouts that oneDNN calls BA16a64b and BA16a64b2a.
TileFormat onednn_format(DType dtype);
/// For a team of `threads`. Where it is not native it is correct in fp32, but very slow.
std::unique_ptr<Multiplier> make_onednn_multiplier(DType dtype, int threads);

}  // namespace lockstep::cpu
