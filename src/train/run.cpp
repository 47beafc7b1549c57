#include "train/run.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "compile/compile.hpp"
#include "compile/listing.hpp"
#include "models/difference.hpp"
#include "train/settings/steps.hpp"
#include "train/state.hpp"

namespace lockstep {
namespace {

std::string as_json_string(std::string_view text) { return fmt::format("\"{}\"", text); }

/// Tells two sets of pretrained weights apart by the start of each tensor. Runs store it.
std::string weights_fingerprint(const ModelSource& source) {
  if (!source.weights) return "";
  Hasher hasher;
  for (const HubTensor& tensor : source.model.hub_tensors) {
    std::vector<float> start(static_cast<size_t>(std::min<int64_t>(tensor.shape.back(), 64)));
    source.weights->read(tensor.parameter, 0, start);
    hasher.add(std::as_bytes(std::span(start)));
  }
  return to_hex(hasher.digest());
}

std::shared_ptr<const Checkpoint> open_checkpoint_from(const Path& path, Log& log) {
  auto checkpoint = std::dynamic_pointer_cast<const Checkpoint>(open_model(path, "", log).weights);
  if (!checkpoint) {
    refuse(
        "checkpoint.from: {} is neither a run's folder nor a checkpoint. To start from a Hugging Face model, "
        "make it model.source.",
        path.string());
  }
  return checkpoint;
}

[[noreturn]] void refuse_other_model(const Path& run_dir, std::string_view change) {
  refuse(
      "{0} holds a run of another model: {1}. To go on with that run, restore the setting. To start a new "
      "one "
      "from it, choose another output.dir and set checkpoint.from = \"{0}\".",
      run_dir.string(), change);
}

}  // namespace

std::unique_ptr<Tokenizer> tokenizer_for(const DataSettings& data, const ModelSource& source) {
  return data.tokenizer || source.tokenizer == "bytes" ? std::make_unique<ByteTokenizer>() : nullptr;
}

std::shared_ptr<const Checkpoint> agreed_checkpoint(const Path& run_dir, const Launcher& launcher, Log& log) {
  std::shared_ptr<const Checkpoint> checkpoint = launcher.leads() ? newest_checkpoint(run_dir, log) : nullptr;
  const std::string name =
      launcher.from_leader(checkpoint ? checkpoint->path().lexically_relative(run_dir).string() : "");
  if (checkpoint || name.empty()) return checkpoint;
  return std::make_shared<const Checkpoint>(run_dir / name, Checkpoint::Verify::sizes);
}

std::map<std::string, std::string> model_facts(const ModelSource& source) {
  std::map<std::string, std::string> facts{
      {"the starting weights' fingerprint", weights_fingerprint(source)}};
  for (const auto& [field, value] : source.model.identity) facts["model.config." + field] = value;
  return facts;
}

Run::Run(Settings run_settings, const Launcher& launcher, Log& log) : settings(std::move(run_settings)) {
  const Path& dir = settings.output.dir;
  if (settings.data.train.empty()) {
    refuse(
        "data.train is missing. List the files to train on, as in: train = [\"corpus.jsonl\"] under [data].");
  }
  launcher.require_agreement(shared_settings(settings));
  // A new folder is made last, so that a refused run leaves none behind.
  if (launcher.leads() && std::filesystem::exists(dir)) lock_.emplace(dir);
  checkpoint = agreed_checkpoint(dir, launcher, log);
  continues = checkpoint != nullptr;
  if (!continues && settings.checkpoint.from)
    checkpoint = open_checkpoint_from(*settings.checkpoint.from, log);
  if (checkpoint) start = run_state_of(*checkpoint);
  open_source(log);

  platform = choose_platform(settings, launcher, continues ? std::optional(start.precision) : std::nullopt);
  job = training_job(settings, source.model, platform);
  const Program program = compile(job, 0);
  check_memory(platform, program);
  memory = describe_arena(program);
  parameters = program.parameters.logical_elements();

  open_data();
  settle_start(log);
  std::map<std::string, std::string> facts = model_facts(source);
  facts.insert(start.recipe.begin(), start.recipe.end());
  facts["data.validation"] = validation_corpus_ ? validation_corpus_->describe() : "none";
  facts["the starting step"] = std::to_string(start.step);
  launcher.require_agreement(facts);
  claim_folder(launcher, log);
}

void Run::claim_folder(const Launcher& launcher, Log& log) {
  const Path& dir = settings.output.dir;
  if (launcher.leads() && !lock_) {
    lock_.emplace(dir);
    if (newest_checkpoint(dir, log))
      refuse("{} was just used by another trainer. Run the command again.", dir.string());
  }
  const std::string mark = launcher.from_leader(lock_ ? FolderLock::mark_of(dir) : "");
  if (FolderLock::mark_of(dir) != mark) {
    refuse(
        "output.dir, {}, is not the same folder on every rank. Put it on a file system that all machines "
        "share: "
        "each rank writes its own part of a checkpoint.",
        dir.string());
  }
}

void Run::open_source(Log& log) {
  const ModelSettings& model = settings.model;
  const bool random = model.init == ModelSettings::Init::random;
  source = open_model(model.source, model.config, log, random ? Weights::skip : Weights::open);
  if (model.init == ModelSettings::Init::pretrained && !source.weights) {
    refuse(
        "model.init is \"pretrained\", but {} has no weights. Name a folder that has them, or set model.init "
        "= \"random\".",
        model.source.string());
  }
  if (continues) {
    if (const auto difference = first_difference(checkpoint->model(), source.model)) {
      refuse_other_model(settings.output.dir,
                         fmt::format("model.config.{} was {} and is now {}", difference->field,
                                     difference->before, difference->after));
    }
  } else if (checkpoint) {
    checkpoint->require_same_tensors(source.model);
  }
  if (checkpoint && source.tokenizer.empty()) source.tokenizer = checkpoint->tokenizer();
  if (settings.data.seq_len > source.model.max_positions) {
    log.warn(fmt::format("data.seq_len is {}, beyond the model's max_position_embeddings of {}",
                         settings.data.seq_len, source.model.max_positions));
  }
}

void Run::open_data() {
  const DataSettings& data = settings.data;
  const std::unique_ptr<Tokenizer> tokenizer = tokenizer_for(data, source);
  has_tokenizer = tokenizer != nullptr;
  train_corpus_.emplace("data.train", data.train, tokenizer.get(), source.model.vocab_size);
  sampler.emplace(*train_corpus_, data.seq_len, data.shuffle, static_cast<uint64_t>(settings.train.seed));
  if (!data.validation.empty()) {
    validation_corpus_.emplace("data.validation", data.validation, tokenizer.get(), source.model.vocab_size);
    validation.emplace(*validation_corpus_, data.seq_len);
  }
  total_steps = lockstep::total_steps(settings, sampler->samples_per_epoch());
}

void Run::settle_start(Log& log) {
  const Origin origin{std::filesystem::weakly_canonical(settings.model.source).string(),
                      weights_fingerprint(source)};
  Recipe recipe = recipe_of(settings, total_steps);
  recipe["model.init"] = as_json_string(source.weights ? "pretrained" : "random");
  recipe["train.precision"] = as_json_string(name_of(platform.dtype));
  recipe["data.train"] = as_json_string(train_corpus_->describe());
  if (continues) {
    refuse_changed_recipe(start.recipe, recipe, settings.output.dir, start.step);
    // The source may have moved, or may be a run that has trained on; but not both.
    if (origin.path != start.origin.path && origin.weights_fingerprint != start.origin.weights_fingerprint) {
      refuse_other_model(settings.output.dir,
                         fmt::format("model.source was {}, with other weights", start.origin.path));
    }
  } else {
    if (start.step >= total_steps) {
      refuse(
          "checkpoint.from is at step {}, and this run ends at step {}. Raise train.steps, or use the "
          "checkpoint "
          "as model.source to count from 1 again.",
          start.step, total_steps);
    }
    if (checkpoint && settings.optimizer.name == OptimizerSettings::Name::adamw &&
        !has_moments(*checkpoint, source.model)) {
      log.warn("checkpoint.from has no AdamW moments, so they start at zero");
    }
    start.next_sample = ceil_div(start.next_sample * start.seq_len, settings.data.seq_len);
    start.origin = origin;
  }
  start.seq_len = settings.data.seq_len;
  start.precision = platform.dtype;
  start.recipe = std::move(recipe);
  if (checkpoint) source.weights = checkpoint;
}

int64_t Run::first_sample(int64_t step) const {
  const auto batches_through = [&](int64_t last) {
    return last == 0 ? 0 : batch_of_step(last, settings.data.skip_steps) + 1;
  };
  return start.next_sample +
         (batches_through(step) - 1 - batches_through(start.step)) * settings.train.global_batch;
}

RunState Run::state_after(int64_t step) const {
  RunState state = start;
  state.step = step;
  state.next_sample = first_sample(step) + settings.train.global_batch;
  state.total_tokens += (step - start.step) * settings.train.global_batch * settings.data.seq_len;
  return state;
}

int64_t Run::last_step() const {
  return settings.train.stop_at > 0 ? std::min(settings.train.stop_at, total_steps) : total_steps;
}

}  // namespace lockstep
