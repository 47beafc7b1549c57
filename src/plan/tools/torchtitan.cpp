#include "plan/tools/tool.hpp"
#include "plan/tools/torchtitan_model.hpp"
#include "train/platform/layout.hpp"

#include <fmt/ranges.h>

namespace lockstep::plan {
namespace {

/// Empty if PyTorch has none like it.
std::string_view titan_schedule(ScheduleKind kind) {
  switch (kind) {
    case ScheduleKind::gpipe: return "GPipe";
    case ScheduleKind::one_f_one_b: return "1F1B";
    case ScheduleKind::interleaved: return "Interleaved1F1B";
    case ScheduleKind::zb_v: return "ZBVZeroBubble";
    case ScheduleKind::dualpipe_v: return "DualPipeV";
    default: return "";
  }
}

/// For each stage, the names of its modules with commas between them.
std::vector<std::string> titan_stages(std::span<const int64_t> stage_layers) {
  std::vector<std::string> stages;
  for (int64_t next = 0; const int64_t layers : stage_layers) {
    std::vector<std::string> modules;
    if (stages.empty()) modules.emplace_back("tok_embeddings");
    for (const int64_t end = next + layers; next < end; ++next)
      modules.push_back(fmt::format("layers.{}", next));
    if (stages.size() + 1 == stage_layers.size()) modules.insert(modules.end(), {"norm", "lm_head"});
    stages.push_back(fmt::to_string(fmt::join(modules, ",")));
  }
  return stages;
}

Objection titan_objection_to_training(const Settings& settings) {
  const TrainSettings& train = settings.train;
  if (!train.ramp.empty()) return "its batch has one size. Set train.global_batch to a number.";
  if (train.grad_precision == StoredAs::bf16)
    return R"(it reduces gradients in fp32. Set train.grad_precision = "fp32".)";
  if (train.attention == TrainSettings::Attention::materialized)
    return R"(its attention is always fused. Set train.attention = "flash".)";
  if (train.recompute == TrainSettings::Recompute::full && train.recompute_every > 1)
    return "it recomputes a layer at a time. Set train.recompute_every = 1.";
  if (settings.optimizer.name == OptimizerSettings::Name::sgd)
    return R"(it has no SGD. Set optimizer.name = "adamw".)";
  return {};
}

Objection titan_objection_to_sharding(const ParallelSettings& parallel, int64_t micro_batches) {
  if (shard_ranks(parallel) % parallel.cp != 0 || shard_ranks(parallel) % parallel.ep != 0) {
    return "it always shards over the context and expert ranks. Set parallel.zero = 3, with any "
           "parallel.zero_group a multiple of cp and of ep.";
  }
  if (shard_ranks(parallel) == 1) return {};
  if (parallel.pp > 1 && (!parallel.keep_weights || (micro_batches > 1 && !parallel.keep_gradients))) {
    return "its pipelines keep whole weights and gradients through a step. Set parallel.keep_weights and "
           "parallel.keep_gradients to true.";
  }
  if (parallel.pp == 1 && micro_batches > 1 && (parallel.keep_weights || parallel.keep_gradients)) {
    return "without a pipeline it gathers and reduces for every micro-batch. Leave parallel.keep_weights and "
           "parallel.keep_gradients out.";
  }
  return {};
}

Objection titan_objection_to_schedule(const PipelineShape& shape, int64_t micro_batches) {
  if (shape.ranks == 1 || shape.kind == ScheduleKind::zb_v) return {};
  if (shape.kind != ScheduleKind::interleaved) {
    if (micro_batches >= stage_count(shape)) return {};
    return "that schedule needs a micro-batch for each stage. Raise train.global_batch, or lower "
           "train.micro_batch.";
  }
  if (micro_batches % std::max<int64_t>(1, micro_batches / shape.ranks) == 0) return {};
  return "it interleaves micro-batches in equal rounds. Make train.global_batch a multiple of "
         "train.micro_batch x dp x pp.";
}

void add_titan_layout(const Plan& plan, ToolFlags& out) {
  const ParallelSettings& parallel = plan.settings.parallel;
  // Each degree is spelled out, since some of its configs set one.
  out.add("--parallelism.data_parallel_replicate_degree", replica_count(parallel));
  out.add("--parallelism.data_parallel_shard_degree", shard_ranks(parallel) / parallel.cp);
  if (shard_ranks(parallel) > 1)
    out.add("--parallelism.fsdp_reshard_after_forward", parallel.keep_weights ? "never" : "always");
  out.add("--parallelism.tensor_parallel_degree", parallel.tp);
  if (parallel.tp > 1 && !parallel.sp) out.add("--parallelism.no_enable_sequence_parallel");
  out.add("--parallelism.context_parallel_degree", parallel.cp);
  out.add("--parallelism.expert_parallel_degree", parallel.ep);
  out.add("--parallelism.pipeline_parallel_degree", parallel.pp);
  if (parallel.pp > 1) {
    out.add("--parallelism.pipeline_parallel_schedule", titan_schedule(pipeline_of(parallel).kind));
    out.add("--parallelism.pipeline_parallel_microbatch_size", plan.settings.train.micro_batch);
    out.add_list("--parallelism.module_fqns_per_model_part", titan_stages(plan.stage_layers));
  }
  if (parallel.pp > 1 || parallel.ep > 1) out.add("--training.disable_cuda_graphs");
}

class Torchtitan final : public Tool {
 public:
  explicit Torchtitan(const Model& model)
      : model_(model),
        kv_heads_(model_.size("num_key_value_heads")),
        is_tied_(model_.is_on("tie_word_embeddings")) {
    check_torchtitan_model(model_);
  }

  std::string_view name() const override { return torchtitan_name; }
  std::vector<AxisOrder> orders() const override {
    using enum ParallelSettings::Axis;
    return {{tp, cp, dp, pp}};
  }

  void choose_defaults(Settings& settings) const override {
    ParallelSettings& parallel = settings.parallel;
    if (!settings.given.contains("parallel.zero") && parallel.cp * parallel.ep > 1) parallel.zero = 3;
    if (parallel.zero < 3 || parallel.pp == 1) return;
    if (!settings.given.contains("parallel.keep_weights")) parallel.keep_weights = true;
    if (!settings.given.contains("parallel.keep_gradients")) parallel.keep_gradients = true;
  }

  Objection objection_to_keys(const Settings& settings) const override {
    const ParallelSettings& parallel = settings.parallel;
    if (parallel.zero == 1 || parallel.zero == 2)
      return "it shards all of the state or none. Set parallel.zero to 3 or 0.";
    if (titan_schedule(parallel.schedule).empty()) {
      return R"(it lacks that schedule. Set parallel.schedule to "gpipe", "1f1b", "interleaved", "zb-v" or )"
             R"("dualpipe-v".)";
    }
    if (kv_heads_ % parallel.tp != 0)
      return "it never copies key-value heads. Choose a parallel.tp that divides their number.";
    if (parallel.tp > 1 && parallel.ep > 1)
      return "its expert ranks are counted differently beside tp, and their flags have not been checked. Set "
             "parallel.tp = 1, or parallel.ep = 1.";
    if (is_tied_ && parallel.pp > 1)
      return "its pipelines cannot tie the embedding to the head. Set parallel.pp = 1.";
    if (const Objection objection = objection_to_sequence(settings)) return objection;
    return titan_objection_to_training(settings);
  }

  Objection objection_to_layout(const Settings& settings) const override {
    const int64_t micro_batches = micro_batches_in(settings, settings.train.global_batch);
    if (const Objection objection = titan_objection_to_sharding(settings.parallel, micro_batches))
      return objection;
    return titan_objection_to_schedule(pipeline_of(settings.parallel), micro_batches);
  }

  ToolFlags flags_of(const Plan& plan) const override {
    const Settings& settings = plan.settings;
    const TrainSettings& train = settings.train;
    ToolFlags out = torchtitan_model_flags(model_, settings.data.seq_len);
    out.add("--training.seq_len", settings.data.seq_len);
    out.add("--training.global_batch_size", train.global_batch);
    // It is what one pass of the schedule takes.
    out.add("--training.local_batch_size",
            train.micro_batch * (settings.parallel.pp > 1 ? plan.micro_batches : 1));
    out.add("--training.mixed_precision_param", plan.cluster.dtype == DType::bf16 ? "bfloat16" : "float32");
    if (settings.optimizer.state_precision == StoredAs::bf16)
      out.add("--optimizer.implementation", "fused_opt_states_bf16");
    add_titan_layout(plan, out);
    // A subcommand, so it comes last.
    constexpr std::array<std::string_view, 3> modes{"none", "selective", "full"};
    out.add(fmt::format("activation-checkpoint:{}", modes.at(static_cast<size_t>(train.recompute))));
    if (train.recompute == TrainSettings::Recompute::selective)
      out.notes.emplace_back(
          "Its selective mode also repeats every second product, which this plan does not.");
    return out;
  }

 private:
  ModelFields model_;
  int64_t kv_heads_;
  bool is_tied_;
};

}  // namespace

std::unique_ptr<const Tool> torchtitan_for(const Model& model) { return std::make_unique<Torchtitan>(model); }

}  // namespace lockstep::plan
