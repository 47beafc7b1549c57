#include "checkpoint/hugging_face/hub_weights.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "checkpoint/hub/file_names.hpp"
#include "checkpoint/tensors/hub_layout.hpp"
#include "checkpoint/tensors/safetensors.hpp"
#include "checkpoint/tensors/transposing.hpp"

namespace lockstep {
namespace {

constexpr std::string_view check_config = "Check that config.json and model.config describe these weights.";

struct FiledTensor {
  const SafetensorsFile* file;
  const SafetensorsFile::Tensor* tensor;
  std::string_view name;  ///< As the file spells it.
};
using FiledTensors = std::map<std::string, FiledTensor, std::less<>>;

FiledTensors tensors_in(const std::vector<SafetensorsFile>& files) {
  FiledTensors tensors;
  for (const SafetensorsFile& file : files) {
    for (const auto& [name, tensor] : file.tensors()) {
      const auto [entry, is_new] = tensors.emplace(name, FiledTensor{&file, &tensor, name});
      if (!is_new) {
        refuse("{}: the tensor {} is also in {}. Check that the shards come from one model.",
               file.path().string(), quote(name), entry->second.file->path().string());
      }
    }
  }
  return tensors;
}

/// It may list a tensor that no file has, as some do with a tied head. If the model needs that, it is missed
/// later.
void require_true_index(const Path& index, const WeightFiles& files, const FiledTensors& stored) {
  for (const auto& [name, listed] : files.weight_map) {
    const auto entry = stored.find(name);
    if (entry == stored.end() || entry->second.file->path().filename() == listed) continue;
    refuse(
        "{}: it puts {} in {}, but that tensor is in {}. Check that the index and the shards come from one "
        "model.",
        index.string(), quote(name), quote(listed), quote(entry->second.file->path().filename().string()));
  }
}

/// A name that the model has without the prefix, such as the head's, stays as it is.
FiledTensors with_prefix_restored(FiledTensors tensors, const Model& model) {
  const std::string& prefix = model.optional_prefix;
  if (std::ranges::any_of(tensors, [&](const auto& entry) { return entry.first.starts_with(prefix); }))
    return tensors;
  FiledTensors restored;
  for (const HubTensor& wanted : model.hub_tensors) {
    restored.insert(tensors.extract(wanted.name));
    if (!wanted.tied_name.empty()) restored.insert(tensors.extract(wanted.tied_name));
  }
  for (const auto& [name, tensor] : tensors) restored.emplace(prefix + name, tensor);
  return restored;
}

std::optional<FiledTensor> claim(FiledTensors& unclaimed, const std::string& name, const HubTensor& wanted) {
  const auto entry = unclaimed.extract(name);
  if (!entry) return std::nullopt;
  const auto [file, tensor, spelling] = entry.mapped();
  if (!tensor->dtype) {
    refuse("{}: the tensor {} is stored as {}. Use a copy of the model in F32, BF16 or F16.",
           file->path().string(), spelling, quote(tensor->stored_type));
  }
  if (tensor->shape != wanted.shape) {
    refuse("{}: the tensor {} has the shape [{:.80}], but the config implies [{}]. {}", file->path().string(),
           spelling, fmt::to_string(fmt::join(tensor->shape, ", ")), fmt::join(wanted.shape, ", "),
           check_config);
  }
  return entry.mapped();
}

bool have_equal_values(const FiledTensor& a, const FiledTensor& b, int64_t elements) {
  std::vector<float> left;
  std::vector<float> right;
  for (int64_t first = 0; first < elements; first += stream_chunk_elements) {
    left.resize(std::min(stream_chunk_elements, elements - first));
    right.resize(left.size());
    a.file->read(*a.tensor, first, left);
    b.file->read(*b.tensor, first, right);
    if (left != right) return false;
  }
  return true;
}

FiledTensor claim_under_either_name(FiledTensors& unclaimed, const HubTensor& wanted, const Path& folder) {
  const auto own = claim(unclaimed, wanted.name, wanted);
  const auto tied = wanted.tied_name.empty() ? std::nullopt : claim(unclaimed, wanted.tied_name, wanted);
  if (own && tied && !have_equal_values(*own, *tied, wanted.elements())) {
    refuse("{}: the config ties {} to {}, but they differ. To keep both, set tie_word_embeddings to false.",
           folder.string(), wanted.tied_name, wanted.name);
  }
  if (own) return *own;
  if (!tied) refuse("{}: the tensor {} is missing. {}", folder.string(), wanted.name, check_config);
  return *tied;
}

class HubWeights final : public TensorSource {
 public:
  HubWeights(const Path& folder, const WeightFiles& files, const Model& model) {
    files_.reserve(files.names.size());
    for (const std::string& name : files.names) files_.emplace_back(folder / name);
    const FiledTensors stored = tensors_in(files_);
    require_true_index(folder / hub_file::index, files, stored);
    FiledTensors unclaimed = with_prefix_restored(stored, model);
    for (const HubTensor& wanted : model.hub_tensors) {
      const FiledTensor filed = claim_under_either_name(unclaimed, wanted, folder);
      for (const PartPlace& place : places_of_parts(wanted)) {
        const HubPart& part = *place.part;
        parameters_[part.parameter].emplace(
            part.first + place.elements(),
            Slice{filed, wanted.transposed, part.first, part.run, place.offset, place.period});
      }
    }
    for (const auto& [name, filed] : unclaimed) {
      if (name.ends_with("rotary_emb.inv_freq")) continue;  // Old files store this derived table.
      if (model.is_unused_tensor && model.is_unused_tensor(name)) continue;
      refuse("{}: the model has no place for the tensor {}. {}", filed.file->path().string(),
             quote(filed.name), check_config);
    }
  }

  bool has(std::string_view name) const override { return parameters_.contains(name); }

  void read(std::string_view name, int64_t first, std::span<float> out) const override {
    const auto entry = parameters_.find(name);
    LOCKSTEP_CHECK(entry != parameters_.end(), "no parameter {}", name);
    while (!out.empty()) {
      const auto next = entry->second.upper_bound(first);
      LOCKSTEP_CHECK(next != entry->second.end(), "{} has no element {}", name, first);
      const Slice& slice = next->second;
      const int64_t turn = (first - slice.first) / slice.run;
      const int64_t within = (first - slice.first) % slice.run;
      const auto run = out.first(std::min<int64_t>(std::ssize(out), slice.run - within));
      const int64_t start = turn * slice.period + slice.offset + within;
      if (slice.transposed) {
        transposing_reader(slice.filed).read(start, run);
      } else {
        slice.filed.file->read(*slice.filed.tensor, start, run);
      }
      out = out.subspan(run.size());
      first += std::ssize(run);
    }
  }

 private:
  /// A HubPart and its PartPlace.
  struct Slice {
    FiledTensor filed;
    bool transposed;
    int64_t first, run, offset, period;
  };
  using SlicesByEnd = std::map<int64_t, Slice>;
  struct Transposing {
    const SafetensorsFile::Tensor* matrix;
    TransposingReader reader;
  };

  TransposingReader& transposing_reader(const FiledTensor& filed) const {
    constexpr int64_t band_elements = int64_t{1} << 20;
    const std::scoped_lock lock(mutex_);
    std::optional<Transposing>& own = transposing_[std::this_thread::get_id()];
    if (!own || own->matrix != filed.tensor) {
      const auto read_block = [filed](Range rows, Range columns, std::span<float> out) {
        filed.file->read_block(*filed.tensor, rows, columns, out);
      };
      own = Transposing{filed.tensor,
                        {filed.tensor->shape[0], filed.tensor->shape[1], band_elements, read_block}};
    }
    return own->reader;
  }

  std::vector<SafetensorsFile> files_;
  std::map<std::string, SlicesByEnd, std::less<>> parameters_;
  mutable std::mutex mutex_;
  /// Each thread keeps one band of the last transposed tensor that it read.
  mutable std::map<std::thread::id, std::optional<Transposing>> transposing_;
};

}  // namespace

std::shared_ptr<const TensorSource> open_weight_files(const Path& folder, const WeightFiles& files,
                                                      const Model& model) {
  return std::make_shared<HubWeights>(folder, files, model);
}

}  // namespace lockstep
