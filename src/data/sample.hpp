#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lockstep {

/// Where a reader puts one sample. Each span is seq_len long.
struct Sample {
  std::span<int32_t> tokens;
  std::span<int32_t> targets;  ///< `no_target` where no loss is taken.
  /// 0, 1, 2, ... Under a document mask the count restarts at each document's first token.
  std::span<int32_t> positions;
};

inline constexpr int32_t no_target = -1;

struct DocumentMask {
  bool on = false;
  std::vector<int64_t> end_tokens{};  ///< The ids that end a document in token files.
};

}  // namespace lockstep
