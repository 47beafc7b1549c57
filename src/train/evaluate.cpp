#include "train/evaluate.hpp"

#include <cmath>

#include "base/error.hpp"
#include "compile/compile.hpp"
#include "train/run.hpp"
#include "train/state.hpp"

namespace lockstep {

Evaluation evaluate(const Settings& settings, const Launcher& launcher, Log& log) {
  if (settings.data.validation.empty()) {
    refuse(
        "data.validation is missing. List the files to evaluate on, as in: --set "
        "data.validation=held-out.jsonl");
  }
  launcher.require_agreement(shared_settings(settings));
  const std::shared_ptr<const Checkpoint> checkpoint = agreed_checkpoint(settings.output.dir, launcher, log);
  const bool random = settings.model.init == ModelSettings::Init::random;
  const ModelSource source =
      checkpoint
          ? ModelSource{checkpoint->path(), checkpoint->model(), checkpoint, {}, checkpoint->tokenizer()}
          : open_model(settings.model.source, settings.model.config, log,
                       random ? Weights::skip : Weights::open);
  if (source.weights) {
    log.note(fmt::format("evaluating {}", source.path.string()));
  } else {
    log.warn(fmt::format("{} has no checkpoint, so these are the random weights that the run starts from",
                         settings.output.dir.string()));
  }
  const Platform platform = choose_platform(
      settings, launcher, checkpoint ? std::optional(run_state_of(*checkpoint).precision) : std::nullopt);
  const Job job = evaluation_job(settings, source.model, platform);
  check_memory(platform, compile(job, 0));
  const Corpus corpus("data.validation", settings.data.validation, tokenizer_for(settings.data, source).get(),
                      source.model.vocab_size);
  const ValidationReader reader(corpus, settings.data.seq_len);

  std::map<std::string, std::string> facts = model_facts(source);
  facts["data.validation"] = corpus.describe();
  facts["train.precision"] = name_of(platform.dtype);
  launcher.require_agreement(facts);

  Evaluation evaluation;
  launcher.run(platform.mesh.ranks(), [&](Transport& transport) {
    Rank rank(job, platform, transport);
    const RandomWeights initial(rank.program().parameters, static_cast<uint64_t>(settings.train.seed));
    load_weights(rank, source.weights ? *source.weights : initial);
    const Evaluation result = Stepper(rank, settings).evaluate(reader, 0);
    if (rank.leads() || !launcher.leads()) evaluation = result;
  });
  if (!std::isfinite(evaluation.loss))
    fail("the loss of {} is not finite: its weights are damaged.", source.path.string());
  return evaluation;
}

}  // namespace lockstep
