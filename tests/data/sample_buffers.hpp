#pragma once

#include <cstdint>
#include <vector>

#include "data/sample.hpp"

namespace lockstep::testing {

struct SampleBuffers {
  std::vector<int32_t> tokens;
  std::vector<int32_t> targets;
  std::vector<int32_t> positions;
};

/// Reads into buffers that hold rubbish, as a trainer's do.
template <class Reader>
SampleBuffers sample_of(const Reader& reader, int64_t number, size_t seq_len = 4) {
  const std::vector<int32_t> rubbish(seq_len, -7);
  SampleBuffers sample{rubbish, rubbish, rubbish};
  reader.read(number, Sample{sample.tokens, sample.targets, sample.positions});
  return sample;
}

}  // namespace lockstep::testing
