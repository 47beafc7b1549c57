#include "checkpoint/hub_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "checkpoint/folders.hpp"
#include "checkpoint/safetensors.hpp"

namespace lockstep {
namespace {

/// As in transformers, a single file is preferred to an index.
std::set<std::string> weight_files(const Path& folder) {
  if (is_present(folder / hub_file::weights)) return {std::string(hub_file::weights)};
  const Path index_file = folder / hub_file::index;
  if (!is_present(index_file)) return {};
  const Json index = read_json_object(index_file);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) {
    refuse("{}: it has no weight_map. Fetch the file again.", index_file.string());
  }
  std::set<std::string> files;
  for (const auto& [tensor, file] : map->items()) {
    const std::string name = file.is_string() ? file.get<std::string>() : file.dump();
    const bool plain = std::ranges::none_of(name, [](unsigned char c) { return c == '/' || c < ' '; });
    if (!plain || !name.ends_with(".safetensors")) {
      refuse("{}: it puts {} in {}, which is not a safetensors file of this folder. Correct the weight_map.",
             index_file.string(), quote(tensor), quote(name));
    }
    files.insert(name);
  }
  return files;
}

/// Training from random weights must never be the silent result of weights that could not be found.
void refuse_unusable_weights(const Path& folder) {
  const auto names = names_in(folder);
  for (const std::string& name : names) {
    if (!name.ends_with(".safetensors")) continue;
    refuse("{}: it has {}, but neither {} nor {}. Fetch the missing file, or rename a whole model's to {}.",
           folder.string(), quote(name), hub_file::weights, hub_file::index, hub_file::weights);
  }
  if (const auto name = std::ranges::find_if(names, is_foreign_weights); name != names.end()) {
    refuse(
        "{}: its weights are in {}, and Lockstep reads only safetensors. Convert them by loading the model "
        "in "
        "transformers and calling save_pretrained, or set model.init = \"random\".",
        folder.string(), quote(*name));
  }
}

class HubWeights final : public TensorSource {
 public:
  HubWeights(const Path& folder, const std::set<std::string>& names, const Model& model) {
    files_.reserve(names.size());
    for (const std::string& name : names) files_.emplace_back(folder / name);
    Places unclaimed = stored_tensors();
    for (const HubTensor& wanted : model.hub_tensors) {
      const auto own = claim(unclaimed, wanted.name, wanted);
      const auto tied = wanted.tied_name.empty() ? std::nullopt : claim(unclaimed, wanted.tied_name, wanted);
      if (!own && !tied) {
        refuse(
            "{}: the tensor {} is missing. Check that config.json and model.config describe these weights.",
            folder.string(), wanted.name);
      }
      if (own && tied && !equal(*own, *tied, wanted.elements())) {
        refuse(
            "{}: the config ties {} to {}, but they differ. To keep both, set tie_word_embeddings to false.",
            folder.string(), wanted.tied_name, wanted.name);
      }
      parameters_[wanted.parameter].emplace(wanted.first + wanted.elements(),
                                            Slice{wanted.first, own ? *own : *tied});
    }
    for (const auto& [name, place] : unclaimed) {
      if (name.ends_with("rotary_emb.inv_freq")) continue;  // Old files store this derived table.
      refuse(
          "{}: the model has no place for the tensor {}. Check that config.json and model.config describe "
          "these weights.",
          place.file->path().string(), quote(name));
    }
  }

  bool has(std::string_view name) const override { return parameters_.contains(name); }

  void read(std::string_view name, int64_t first, std::span<float> out) const override {
    const auto entry = parameters_.find(name);
    LOCKSTEP_CHECK(entry != parameters_.end(), "no parameter {}", name);
    for (auto next = entry->second.upper_bound(first); !out.empty(); ++next) {
      LOCKSTEP_CHECK(next != entry->second.end(), "{} has no element {}", name, first);
      const auto& [end, slice] = *next;
      const int64_t count = std::min<int64_t>(std::ssize(out), end - first);
      slice.place.read(first - slice.first, out.first(count));
      out = out.subspan(count);
      first += count;
    }
  }

 private:
  struct Place {
    const SafetensorsFile* file;
    const SafetensorsFile::Tensor* tensor;
    void read(int64_t first, std::span<float> out) const { file->read(*tensor, first, out); }
  };
  using Places = std::map<std::string, Place, std::less<>>;
  /// A stored tensor that holds a parameter's elements from `first` on.
  struct Slice {
    int64_t first;
    Place place;
  };
  using SlicesByEnd = std::map<int64_t, Slice>;

  Places stored_tensors() const {
    Places places;
    for (const SafetensorsFile& file : files_) {
      for (const auto& [name, tensor] : file.tensors()) {
        const auto [entry, is_new] = places.emplace(name, Place{&file, &tensor});
        if (!is_new) {
          refuse("{}: the tensor {} is also in {}. Check that the shards come from one model.",
                 file.path().string(), quote(name), entry->second.file->path().string());
        }
      }
    }
    return places;
  }

  static std::optional<Place> claim(Places& unclaimed, const std::string& name, const HubTensor& wanted) {
    const auto entry = unclaimed.extract(name);
    if (!entry) return std::nullopt;
    const auto [file, tensor] = entry.mapped();
    if (!tensor->dtype) {
      refuse("{}: the tensor {} is stored as {}. Use a copy of the model in F32, BF16 or F16.",
             file->path().string(), name, quote(tensor->stored_type));
    }
    if (tensor->shape != wanted.shape) {
      refuse(
          "{}: the tensor {} has the shape [{:.80}], but the config implies [{}]. Check that config.json and "
          "model.config describe these weights.",
          file->path().string(), name, fmt::to_string(fmt::join(tensor->shape, ", ")),
          fmt::join(wanted.shape, ", "));
    }
    return entry.mapped();
  }

  static bool equal(const Place& a, const Place& b, int64_t elements) {
    std::vector<float> left;
    std::vector<float> right;
    for (int64_t first = 0; first < elements; first += stream_chunk_elements) {
      left.resize(std::min(stream_chunk_elements, elements - first));
      right.resize(left.size());
      a.read(first, left);
      b.read(first, right);
      if (left != right) return false;
    }
    return true;
  }

  std::vector<SafetensorsFile> files_;
  std::map<std::string, SlicesByEnd, std::less<>> parameters_;
};

}  // namespace

bool is_foreign_weights(std::string_view file_name) {
  if (file_name.starts_with("pytorch_model")) return true;
  const Path extension = Path(file_name).extension();
  return extension == ".pth" || extension == ".gguf" || extension == ".h5" || extension == ".msgpack";
}

std::shared_ptr<const TensorSource> open_hub_weights(const Path& folder, const Model& model) {
  const auto names = weight_files(folder);
  if (!names.empty()) return std::make_shared<HubWeights>(folder, names, model);
  refuse_unusable_weights(folder);
  return nullptr;
}

ExportedTraining exported_training(const Path& folder) {
  const auto names = weight_files(folder);
  if (names.empty()) return {};
  SafetensorsMetadata metadata = SafetensorsFile(folder / *names.begin()).metadata();
  const std::string& digits = metadata[export_key::context];
  int64_t context = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), context);
  return {metadata[export_key::tokenizer], std::max<int64_t>(context, 0)};
}

}  // namespace lockstep
