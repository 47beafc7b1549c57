#include "checkpoint/save.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "checkpoint/folders.hpp"
#include "checkpoint/hub_folder.hpp"
#include "checkpoint/manifest.hpp"
#include "checkpoint/parts.hpp"
#include "models/model.hpp"

namespace lockstep {
namespace {

constexpr std::string_view unfinished_prefix = "unfinished-";
constexpr std::string_view discarded_prefix = "discarded-";

Path with_prefix(std::string_view prefix, const Path& checkpoint) {
  return checkpoint.parent_path() / fmt::format("{}{}", prefix, checkpoint.filename().string());
}

/// A manifest of one part, which carries its hash to the rank that finishes the checkpoint.
Path receipt_of(const Path& unfinished, int64_t rank) {
  return unfinished / fmt::format("receipt-{:05}.json", rank);
}

/// Renames first, so that a kill never leaves half a checkpoint under a valid name.
void discard(const Path& checkpoint) {
  const Path discarded = with_prefix(discarded_prefix, checkpoint);
  remove_path(discarded);
  publish(checkpoint, discarded);
  remove_path(discarded);
}

void collect_receipts(const Path& unfinished, Manifest& manifest) {
  for (int64_t rank = 0; rank < manifest.parts; ++rank) {
    const Path file = receipt_of(unfinished, rank);
    Manifest receipt = parse_manifest(read_file(file, json_file_limit_bytes), file);
    manifest.files.merge(receipt.files);
    manifest.tensor_elements.merge(receipt.tensor_elements);
    remove_path(file);
  }
}

}  // namespace

Path unfinished_checkpoint(const Path& run_dir, int64_t step) {
  return with_prefix(unfinished_prefix, checkpoint_folder(run_dir, step));
}

void discard_unfinished_checkpoints(const Path& run_dir) {
  const Path folder = checkpoints_folder(run_dir);
  for (const std::string& name : names_in(folder)) {
    const auto is_leftover = [&](std::string_view prefix) {
      return name.starts_with(fmt::format("{}step-", prefix));
    };
    std::error_code ignored;
    if (is_leftover(unfinished_prefix) || is_leftover(discarded_prefix)) {
      std::filesystem::remove_all(folder / name, ignored);
    }
  }
}

Path begin_checkpoint(const Path& run_dir, int64_t step) {
  discard_unfinished_checkpoints(run_dir);
  Path unfinished = unfinished_checkpoint(run_dir, step);
  remove_path(unfinished);
  std::error_code error;
  std::filesystem::create_directories(unfinished, error);
  if (error) fail("{}: cannot create the folder: {}", unfinished.string(), error.message());
  sync_folder(run_dir);
  return unfinished;
}

void write_part(const Path& unfinished, int64_t rank, std::span<const Piece> pieces, const FillPiece& fill) {
  Manifest receipt;
  std::vector<TensorToWrite> tensors;
  std::vector<size_t> piece_of_tensor;
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Piece& piece = pieces[index];
    if (piece.elements.empty() || piece.rows < 1) continue;
    receipt.tensor_elements[piece.tensor] = piece.tensor_elements;
    tensors.push_back(piece_entry(piece.tensor, {piece.elements, piece.rows, piece.stride}));
    piece_of_tensor.push_back(index);
  }
  const auto fill_tensor = [&](size_t tensor, int64_t first, std::span<float> out) {
    fill(piece_of_tensor[tensor], first, out);
  };

  const std::string name = part_name(rank);
  RemovalGuard guard(unfinished / name);
  receipt.files[name] = write_safetensors(unfinished / name, tensors, DType::fp32, {}, fill_tensor);
  OutputFile(receipt_of(unfinished, rank)).write(to_json_text(receipt));
  guard.keep();
}

Path finish_checkpoint(const Path& unfinished, const CheckpointInfo& info) {
  const RemovalGuard guard(unfinished);
  Manifest manifest{info.step, info.parts, info.run_state, info.tokenizer, info.context};
  try {
    collect_receipts(unfinished, manifest);
    // Nothing is published that could not be opened again.
    Parts(unfinished, manifest).require_parameters(read_model(info.config_json, hub_file::config));
  } catch (const InputError& error) {
    fail("the checkpoint of step {} is incomplete: {}", info.step, error.what());
  }
  const auto add_file = [&](const std::string& name, std::string_view contents) {
    write_synced(unfinished / name, contents);
    manifest.files[name] = digest_of(contents);
  };
  add_file(std::string(hub_file::config), info.config_json);
  for (const auto& [name, contents] : companions_to_ship(info.companions, info.tokenizer)) {
    add_file(name, contents);
  }
  write_manifest(unfinished, manifest);
  sync_folder(unfinished);

  Path folder = checkpoint_folder(unfinished.parent_path().parent_path(), info.step);
  if (is_present(folder)) discard(folder);
  publish(unfinished, folder);
  return folder;
}

void prune_checkpoints(const Path& run_dir, int64_t saved_step, int64_t keep, int64_t keep_every) {
  int64_t newer = 0;
  for (const int64_t step : saved_steps(run_dir)) {
    if (step > saved_step) continue;
    const bool milestone = keep_every > 0 && step % keep_every == 0;
    if (newer >= keep && step != saved_step && !milestone) discard(checkpoint_folder(run_dir, step));
    ++newer;
  }
}

}  // namespace lockstep
