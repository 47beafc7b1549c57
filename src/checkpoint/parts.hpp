#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/range.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/safetensors.hpp"
#include "checkpoint/tensor_source.hpp"

namespace lockstep {

/// "NAME@FIRST": what a part calls the piece of a tensor that starts at element `first`.
std::string piece_name(std::string_view tensor, int64_t first);

/// A checkpoint's parts, joined into logical tensors.
class Parts final : public TensorSource {
 public:
  /// Refuses unless the pieces hold each element of the manifest's tensors exactly once.
  Parts(const Path& folder, const Manifest& manifest);
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  bool has(std::string_view name) const { return tensors_.contains(name); }
  void read(std::string_view name, int64_t first, std::span<float> out) const override;

 private:
  struct StoredPiece {
    Range elements;
    const SafetensorsFile* file;
    const SafetensorsFile::Tensor* tensor;
  };

  void add_pieces(const SafetensorsFile& file);

  std::vector<SafetensorsFile> files_;
  std::map<std::string, std::vector<StoredPiece>, std::less<>> tensors_;  ///< Pieces are in order.
};

}  // namespace lockstep
