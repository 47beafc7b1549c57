#include "train/job/jobs.hpp"

#include <fmt/ranges.h>
#include <numeric>

#include "base/error.hpp"
#include "train/platform/layout.hpp"
#include "train/settings/steps.hpp"

namespace lockstep {
namespace {

/// Of one micro-batch over all ranks. It keeps every byte count far inside 64 bits.
constexpr int64_t micro_batch_token_limit = int64_t{1} << 28;
/// Layers times micro-batches. Each takes about 4 KB of the host's memory, as calls and their addresses.
constexpr int64_t visit_limit = 250'000;

/// A rank visits only its own stages, but it plays the whole pipeline's schedule through.
constexpr int64_t most_sharing_visits = 16;

int64_t data_degree(const Platform& platform) { return platform.mesh.along(Axis::dp).size; }

DType dtype_of(StoredAs precision) { return precision == StoredAs::bf16 ? DType::bf16 : DType::fp32; }

Workload workload_of(const Settings& settings, const Platform& platform) {
  const int64_t seq_len = settings.data.seq_len;
  return {.dtype = platform.dtype,
          .batch = settings.train.micro_batch * data_degree(platform),
          .seq = seq_len,
          .positions = seq_len,
          .one_document = !settings.data.mask_documents};
}

Recompute recompute_of(const TrainSettings& train) {
  switch (train.recompute) {
    case TrainSettings::Recompute::selective: return {Recompute::Mode::selective};
    case TrainSettings::Recompute::full: return {Recompute::Mode::full, train.recompute_every};
    default: return {};
  }
}

Optimizer optimizer_of(const OptimizerSettings& settings, int64_t seed) {
  const ops::UpdateRule rule{.weight_decay = static_cast<float>(settings.weight_decay),
                             .clip = static_cast<float>(settings.clip)};
  if (settings.name == OptimizerSettings::Name::sgd) return ops::Sgd{{}, rule};
  return ops::AdamW{{},
                    rule,
                    settings.betas[0],
                    settings.betas[1],
                    static_cast<float>(settings.eps),
                    static_cast<uint64_t>(seed)};
}

Settings with_batch(Settings settings, int64_t batch) {
  settings.train.global_batch = batch;
  settings.train.ramp.clear();
  return settings;
}

/// `micro_batches` are those of one step of each size.
void check_visits(const Settings& settings, const Graph& graph, int64_t micro_batches) {
  const int64_t most =
      visit_limit / ceil_div(std::ssize(graph.sections), std::min(settings.parallel.pp, most_sharing_visits));
  if (micro_batches <= most) return;
  const bool ramps = !settings.train.ramp.empty();
  refuse(
      "train.global_batch = {} gives each rank {} micro-batches {}, and the limit for a model of this "
      "depth is {}. Raise train.micro_batch or parallel.dp{}.",
      fmt::join(batch_sizes(settings.train), ", "), micro_batches,
      ramps ? "over one step of each size" : "a step", most, ramps ? ", or give the ramp fewer sizes" : "");
}

}  // namespace

Job evaluation_job(const Settings& settings, const Model& model, const Platform& platform) {
  const int64_t batch = settings.train.micro_batch * data_degree(platform);
  const int64_t seq_len = settings.data.seq_len;
  if (batch > micro_batch_token_limit / seq_len) {
    refuse(
        "train.micro_batch x parallel.dp x data.seq_len is {} x {} x {} tokens at once, and the limit is {}. "
        "Lower one of them.",
        settings.train.micro_batch, data_degree(platform), seq_len, micro_batch_token_limit);
  }
  Graph graph = model.graph(workload_of(settings, platform));
  const ParallelSettings& parallel = settings.parallel;
  check_splitting(settings, platform.mesh, graph);
  // Enough to keep a pipeline busy for two thirds of the time.
  const int64_t micro_batches = 2 * parallel.pp - 1;
  Schedule schedule = forward_schedule(pipeline_of(parallel), stages_of(parallel, graph), micro_batches);
  return {.tasks = {{std::string(evaluate_routine), std::move(graph), std::move(schedule)}},
          .workspace_bytes = platform.workspace_bytes,
          .mesh = platform.mesh,
          .splitting = {parallel.sp, parallel.ep},
          .zero = zero_of(parallel),
          .recompute = recompute_of(settings.train),
          .materializes_attention = settings.train.attention == TrainSettings::Attention::materialized,
          .activates_in_backward = platform.activates_in_backward,
          .gradient_dtype = settings.train.exact ? DType::fixed64 : dtype_of(settings.train.grad_precision),
          .moment_dtype = dtype_of(settings.optimizer.state_precision),
          .head_logits = platform.head_logits};
}

std::string routine_for_batch(const TrainSettings& train, int64_t batch) {
  return batch == train.global_batch ? std::string(train_routine) : fmt::format("ramp-{}", batch);
}

Job training_job(const Settings& settings, const Model& model, const Platform& platform) {
  const std::vector<int64_t> batches = batch_sizes(settings.train);
  for (const int64_t batch : batches) check_batch(with_batch(settings, batch), data_degree(platform));
  Job job = evaluation_job(settings, model, platform);
  job.repeats = settings.train.verify_every > 0;
  Workload workload = workload_of(settings, platform);
  workload.trains = true;
  workload.balances = settings.optimizer.balance_loss > 0;
  const Graph graph = model.graph(workload);
  const int64_t samples_at_once = settings.train.micro_batch * data_degree(platform);
  check_visits(settings, graph, std::reduce(batches.begin(), batches.end()) / samples_at_once);
  for (const int64_t batch : batches) {
    check_schedule(with_batch(settings, batch), batch / samples_at_once);
    Schedule schedule = training_schedule(pipeline_of(settings.parallel), job.tasks.back().schedule.stages,
                                          batch / samples_at_once);
    job.tasks.insert(job.tasks.end() - 1,
                     Task{routine_for_batch(settings.train, batch), graph, std::move(schedule),
                          optimizer_of(settings.optimizer, settings.train.seed)});
  }
  return job;
}

StepFlops step_flops(const Task& training) {
  StepFlops flops;
  for (const Node& node : training.graph.nodes) {
    (node.op.as<ops::Attention>() ? flops.attention : flops.products) +=
        3 * static_cast<double>(training.schedule.micro_batches) *
        node.op.cost(training.graph.types_of(node)).flops;
  }
  return flops;
}

}  // namespace lockstep
