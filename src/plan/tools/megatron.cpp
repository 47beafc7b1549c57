#include <numeric>

#include <fmt/ranges.h>

#include "plan/tools/megatron_model.hpp"
#include "plan/tools/tool.hpp"
#include "train/platform/layout.hpp"
#include "train/settings/steps.hpp"

namespace lockstep::plan {
namespace {

constexpr AxisOrder megatron_order{ParallelSettings::Axis::tp, ParallelSettings::Axis::cp,
                                   ParallelSettings::Axis::dp, ParallelSettings::Axis::pp};
constexpr AxisOrder megatron_other_order{ParallelSettings::Axis::tp, ParallelSettings::Axis::cp,
                                         ParallelSettings::Axis::pp, ParallelSettings::Axis::dp};

bool interleaves(const ParallelSettings& parallel) {
  return parallel.pp > 1 && pipeline_of(parallel).kind == ScheduleKind::interleaved;
}

/// E is the embedding, t a layer and L the loss: "Et*7|(t*8|)*14t*7L".
std::string megatron_layout(std::span<const int64_t> stage_layers) {
  const auto stage = [](int64_t layers) { return layers == 0 ? "" : fmt::format("t*{}", layers); };
  std::string text = fmt::format("E{}|", stage(stage_layers.front()));
  const auto last = stage_layers.end() - 1;
  for (auto run = stage_layers.begin() + 1; run != last;) {
    const auto end = std::find_if(run, last, [&](int64_t layers) { return layers != *run; });
    text += end - run == 1 ? stage(*run) + "|" : fmt::format("({}|)*{}", stage(*run), end - run);
    run = end;
  }
  return text + stage(*last) + "L";
}

void add_megatron_batch(const Settings& settings, ToolFlags& out) {
  const TrainSettings& train = settings.train;
  out.add("--seq-length", settings.data.seq_len);
  out.add("--micro-batch-size", train.micro_batch);
  if (train.ramp.empty()) {
    out.add("--global-batch-size", train.global_batch);
    return;
  }
  std::vector<std::string> phases;
  phases.reserve(train.ramp.size());
  for (const auto [first_step, size] : train.ramp)
    phases.push_back(
        fmt::format("{}:{}", samples_through(train, first_step - 1) * settings.data.seq_len, size));
  out.add("--step-batch-size-schedule", fmt::format("{}", fmt::join(phases, " ")));
}

void add_megatron_pipeline(const Plan& plan, ToolFlags& out) {
  const ParallelSettings& parallel = plan.settings.parallel;
  const std::vector<int64_t>& layers = plan.stage_layers;
  out.add("--pipeline-model-parallel-size", parallel.pp);
  if (std::ranges::count(layers, layers.front()) != std::ssize(layers)) {
    out.add("--pipeline-model-parallel-layout", megatron_layout(layers));
  } else if (interleaves(parallel)) {
    out.add("--num-layers-per-virtual-pipeline-stage", layers.front());
  }
  if (!lies_in_order(parallel, megatron_order)) out.add("--use-tp-pp-dp-mapping");
}

void add_megatron_state(const Plan& plan, ToolFlags& out) {
  const Settings& settings = plan.settings;
  const ParallelSettings& parallel = settings.parallel;
  const bool narrow_moments = settings.optimizer.state_precision == StoredAs::bf16;
  if (plan.cluster.dtype == DType::bf16) out.add("--bf16");
  if (settings.train.grad_precision == StoredAs::bf16) out.add("--grad-reduce-in-bf16");
  if (settings.optimizer.name == OptimizerSettings::Name::sgd) {
    out.add("--optimizer", "sgd");
  } else if (narrow_moments) {
    out.add("--use-precision-aware-optimizer");
    out.add("--exp-avg-dtype", "bf16");
    out.add("--exp-avg-sq-dtype", "bf16");
  }
  out.add("--overlap-grad-reduce");
  if (parallel.zero == 0 && !narrow_moments) return;
  out.add("--use-distributed-optimizer");
  out.add("--overlap-param-gather");
  if (replica_count(parallel) > 1) out.add("--num-distributed-optimizer-instances", replica_count(parallel));
  if (parallel.zero < 2) return;
  out.add("--use-megatron-fsdp");
  out.add("--data-parallel-sharding-strategy", parallel.zero == 2 ? "optim_grads" : "optim_grads_params");
  out.add("--ckpt-format", "fsdp_dtensor");
}

class Megatron final : public Tool {
 public:
  explicit Megatron(const Model& model, const ModelFields& fields)
      : model_flags_(megatron_model_flags(fields)),
        max_positions_(model.max_positions),
        common_ffn_(std::gcd(fields.ffn(), fields.expert_ffn())),
        experts_(fields.experts()),
        has_window_(fields.size("sliding_window") > 0) {}

  std::string_view name() const override { return megatron_name; }
  std::vector<AxisOrder> orders() const override { return {megatron_order, megatron_other_order}; }

  void choose_defaults(Settings& settings) const override {
    ParallelSettings& parallel = settings.parallel;
    if (!settings.given.contains("parallel.sp")) parallel.sp = experts_ > 0 && parallel.tp > 1;
    if (!settings.given.contains("parallel.zero") && settings.optimizer.state_precision == StoredAs::bf16)
      parallel.zero = 1;
  }

  Objection objection_to_keys(const Settings& settings) const override {
    const ParallelSettings& parallel = settings.parallel;
    if (parallel.schedule != ScheduleKind::one_f_one_b && parallel.schedule != ScheduleKind::interleaved)
      return R"(it has two schedules. Set parallel.schedule to "1f1b" or "interleaved".)";
    if (parallel.zero >= 2 && parallel.pp > 1)
      return "its ZeRO-2 and 3 are not made for pipelines. Set parallel.zero = 1, or parallel.pp = 1.";
    if ((parallel.zero >= 2 && parallel.keep_gradients) || (parallel.zero == 3 && parallel.keep_weights)) {
      return "its ZeRO-2 and 3 keep nothing whole through a step. Leave parallel.keep_weights and "
             "parallel.keep_gradients out, or set parallel.zero = 1.";
    }
    if (common_ffn_ % parallel.tp != 0)
      return "it splits feed-forward widths only into equal parts. Choose a parallel.tp that divides them.";
    if (const Objection objection = objection_to_sequence(settings)) return objection;
    if (parallel.cp > 1 && settings.train.attention == TrainSettings::Attention::materialized)
      return R"(its context parallelism needs fused attention. Set train.attention = "flash".)";
    return {};
  }

  Objection objection_to_layout(const Settings& settings) const override {
    const ParallelSettings& parallel = settings.parallel;
    if (experts_ > 0 && parallel.tp > 1 && !parallel.sp)
      return "experts under tensor parallelism need sequence parallelism. Set parallel.sp = true.";
    if (!lies_in_order(parallel, megatron_order) && parallel.cp * parallel.ep > 1)
      return "with cp or ep its pipeline is the outermost axis. Leave parallel.order out.";
    if (parallel.zero > 0 && shard_ranks(parallel) % parallel.ep != 0)
      return "each copy of its optimizer holds every expert. Make parallel.zero_group a multiple of "
             "parallel.ep.";
    if (settings.optimizer.state_precision == StoredAs::bf16 && parallel.zero == 0 &&
        replica_count(parallel) > 1)
      return "only its distributed optimizer has bf16 moments. Set parallel.zero = 1.";
    const auto is_ragged = [&](int64_t batch) {
      return micro_batches_in(settings, batch) % parallel.pp != 0;
    };
    if (interleaves(parallel) && std::ranges::any_of(batch_sizes(settings.train), is_ragged)) {
      return "it interleaves micro-batches in groups of pp. Make train.global_batch a multiple of "
             R"(train.micro_batch x dp x pp, or set parallel.schedule = "1f1b".)";
    }
    return {};
  }

  ToolFlags flags_of(const Plan& plan) const override {
    ToolFlags out = model_flags_;
    out.add("--max-position-embeddings", std::max(max_positions_, plan.settings.data.seq_len));
    add_megatron_batch(plan.settings, out);
    add_splitting(plan, out);
    add_megatron_pipeline(plan, out);
    add_megatron_state(plan, out);
    add_activations(plan.settings.train, out);
    return out;
  }

 private:
  void add_splitting(const Plan& plan, ToolFlags& out) const {
    const ParallelSettings& parallel = plan.settings.parallel;
    out.add("--tensor-model-parallel-size", parallel.tp);
    if (parallel.sp && parallel.tp > 1) {
      out.add("--sequence-parallel");
      // It works through memory that the GPUs of a node share.
      if (parallel.tp <= plan.cluster.per_node && plan.cluster.dtype == DType::bf16)
        out.add("--tp-comm-overlap");
    }
    out.add("--context-parallel-size", parallel.cp);
    // Its ring has no windows.
    if (parallel.cp > 1 && has_window_) out.add("--cp-comm-type", "all_gather");
    if (experts_ == 0) return;
    const int64_t holders = expert_axis(Mesh({{Axis::tp, parallel.tp}, {Axis::dp, parallel.ep}}),
                                        {parallel.sp, parallel.ep}, experts_)
                                .size;
    out.add("--expert-model-parallel-size", holders);
    out.add("--expert-tensor-parallel-size", parallel.tp * parallel.ep / holders);
    out.add("--moe-token-dispatcher-type", "alltoall");
    out.add("--moe-grouped-gemm");
  }

  void add_activations(const TrainSettings& train, ToolFlags& out) const {
    const bool is_materialized = train.attention == TrainSettings::Attention::materialized;
    if (is_materialized) out.add("--attention-backend", "unfused");
    if (train.recompute == TrainSettings::Recompute::full) {
      out.add("--recompute-granularity", "full");
      out.add("--recompute-method", "uniform");
      out.add("--recompute-num-layers", train.recompute_every);
    } else if (train.recompute == TrainSettings::Recompute::selective) {
      std::vector<std::string> modules{"layernorm"};
      if (is_materialized) modules.emplace_back("core_attn");
      if (experts_ > 0) modules.emplace_back("moe_act");
      out.add("--recompute-granularity", "selective");
      out.add_list("--recompute-modules", modules);
      out.notes.emplace_back(
          "Its selective recomputation keeps a dense MLP's activation, which this plan drops.");
    }
  }

  ToolFlags model_flags_;
  int64_t max_positions_;
  int64_t common_ffn_;  ///< It divides the width of every MLP and expert.
  int64_t experts_;
  bool has_window_;
};

}  // namespace

std::unique_ptr<const Tool> megatron_for(const Model& model) {
  return std::make_unique<Megatron>(model, ModelFields(model));
}

}  // namespace lockstep::plan
