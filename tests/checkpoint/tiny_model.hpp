#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <vector>

#include "checkpoint/format/manifest.hpp"
#include "checkpoint/save.hpp"
#include "checkpoint/tensors/hub_layout.hpp"
#include "checkpoint/tensors/tensor_source.hpp"
#include "models/model.hpp"
#include "support/fenced.hpp"

namespace lockstep::testing {

inline constexpr std::string_view tiny_config =
    R"({"model_type": "llama", "vocab_size": 5, "hidden_size": 4, "intermediate_size": 3,
"num_hidden_layers": 1, "num_attention_heads": 2})";

inline Model tiny_model(std::string_view overrides = {}) {
  return read_model(tiny_config, "tiny", overrides);
}

/// The tiny model, with the head's 20 elements as several tensors, which are listed last to first.
inline Model with_sliced_head(const std::vector<int64_t>& shape, int64_t slices) {
  Model model = tiny_model();
  model.hub_tensors.pop_back();
  for (int64_t slice = slices - 1; slice >= 0; --slice) {
    const int64_t elements = shape[0] * shape[1];
    model.hub_tensors.push_back(
        {fmt::format("slices.{}", slice), shape, {{"head.logits.weight", elements, slice * elements}}});
  }
  return model;
}

/// Small whole numbers, which bf16 holds exactly, and which differ by name, index and step.
inline void fill_pattern(std::string_view name, int64_t step, int64_t first, std::span<float> out) {
  int64_t offset = step;
  for (const char letter : name) offset = (offset * 31 + letter) % 251;
  for (float& value : out) value = static_cast<float>((offset + first++) % 251);
}

inline void expect_pattern(const TensorSource& source, std::string_view name, int64_t step, Range range) {
  std::vector<float> got(range.size());
  std::vector<float> expected(range.size());
  source.read(name, range.begin, got);
  fill_pattern(name, step, range.begin, expected);
  EXPECT_EQ(got, expected) << name;
}

inline void expect_weights(const TensorSource& source, const Model& model, int64_t step) {
  for (const auto& [parameter, elements] : parameter_elements(model)) {
    expect_pattern(source, parameter, step, {0, elements});
  }
}

/// One of `parts` even shares of every parameter, and of one tensor of optimizer state.
inline std::vector<Piece> pieces_of(const Model& model, int64_t parts, int64_t rank) {
  std::vector<Piece> pieces{{"head.norm.weight:m", part_of({0, 4}, parts, rank), 4}};
  for (const HubTensor& tensor : model.hub_tensors) {
    pieces.push_back(
        {tensor.parts.front().parameter, part_of({0, tensor.elements()}, parts, rank), tensor.elements()});
  }
  return pieces;
}

inline void write_pattern(const FencedFolder& checkpoints, int64_t step, int64_t rank,
                          const std::vector<Piece>& pieces) {
  write_part(checkpoints, step, rank, pieces, [&](size_t piece, int64_t first, std::span<float> out) {
    const int64_t width = pieces[piece].elements.size();
    while (!out.empty()) {
      const auto run = out.first(std::min<int64_t>(std::ssize(out), width - first % width));
      fill_pattern(pieces[piece].tensor, step,
                   pieces[piece].elements.begin + first / width * pieces[piece].stride + first % width, run);
      out = out.subspan(run.size());
      first += std::ssize(run);
    }
  });
}

inline Path save_pattern(const Path& run_dir, int64_t step, int64_t parts = 2,
                         const Model& model = tiny_model(), const std::string& tokenizer = {}) {
  const FencedFolder checkpoints = admitted_to(checkpoints_folder(run_dir));
  for (int64_t rank = 0; rank < parts; ++rank)
    write_pattern(checkpoints, step, rank, pieces_of(model, parts, rank));
  Path folder = finish_checkpoint(
      checkpoints,
      {step, parts, model.config_json, R"({"samples":12})", tokenizer, {{"merges.txt", "a b\r\n"}}, 48});
  checkpoints.dismiss();
  return folder;
}

inline std::string contents_of(const Path& file) { return std::string(MappedFile(file).text()); }

}  // namespace lockstep::testing
