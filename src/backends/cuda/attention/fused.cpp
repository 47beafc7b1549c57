#include "backends/cuda/attention/fused.hpp"

#include <fmt/format.h>

#include <limits>

#include "backends/cuda/kernels/heads.hpp"
#include "backends/gpu/plans/attention.hpp"
#include "base/environment.hpp"

namespace lockstep::cuda {
namespace {

using gpu::FusedCall;

/// Each is half the size of the last, and costs a compilation.
constexpr int most_plans_tried = 5;

bool user_forbids_cudnn() {
  const std::string setting = environment_variable("LOCKSTEP_NO_CUDNN");
  return !setting.empty() && setting != "0";
}

Heads all_of_operand(const Matrix& operand) {
  return {operand.data, operand.dtype, {1, 1, operand.rows}, {0, 0, operand.row_stride}, operand.columns};
}

/// One call of one launch. Views are indexed by entry, token and head.
class StepRunner {
 public:
  StepRunner(const gpu::FusedPlan& plan, const FusedAttention::Step& step, const Launch& launch)
      : plan_(plan), problem_(plan.problem), step_(step), launch_(launch) {}

  void forward() const {
    const Heads out = result(FusedCall::out);
    const Heads stats = staged(FusedCall::stats, plan_.parts.stats);
    call({of_queries(FusedCall::q).data, keys_seen(FusedCall::k).data, keys_seen(FusedCall::v).data, out.data,
          stats.data});
    copy_heads(stats, of_queries(FusedCall::stats), launch_.stream);
    if (plan_.widens_result) copy_heads(out, of_queries(FusedCall::out), launch_.stream);
  }

  void backward() const {
    const Heads stats = staged(FusedCall::stats, plan_.parts.stats);
    copy_heads(of_queries(FusedCall::stats), stats, launch_.stream);
    const Heads dq = result(FusedCall::dq);
    const Heads dk = plan_.sums_keys ? staged(FusedCall::dk, plan_.parts.dk) : keys_seen(FusedCall::dk);
    const Heads dv = plan_.sums_keys ? staged(FusedCall::dv, plan_.parts.dv) : keys_seen(FusedCall::dv);
    call({of_queries(FusedCall::q).data, keys_seen(FusedCall::k).data, keys_seen(FusedCall::v).data,
          of_queries(FusedCall::out).data, stats.data, of_queries(FusedCall::d_out).data, dq.data, dk.data,
          dv.data});
    if (plan_.widens_result) copy_heads(dq, of_queries(FusedCall::dq), launch_.stream);
    if (!plan_.sums_keys) return;
    add_term(dk, FusedCall::dk, plan_.parts.dk_sums);
    add_term(dv, FusedCall::dv, plan_.parts.dv_sums);
  }

 private:
  std::byte* address_of(int64_t part) const {
    return gpu::WorkspaceParts::aligned_start(launch_.workspace) + part;
  }

  void call(const cudnn::Addresses& addresses) const {
    step_.plan->run(addresses, address_of(plan_.parts.cudnn));
  }

  Heads view(size_t port, int64_t entry_tokens, Range tokens, int64_t first_head) const {
    const auto& operand = gpu::operand_at<Matrix>(launch_, problem_.backward, port);
    const auto [entries, heads, seen, width] = step_.call.tensors[port].dims;
    return {operand.address(step_.share.entries.begin * entry_tokens + tokens.begin, first_head * width),
            operand.dtype,
            {entries, tokens.size(), heads},
            {entry_tokens * operand.row_stride, operand.row_stride, width},
            width};
  }
  Heads of_queries(size_t port) const {
    return view(port, problem_.queries, step_.rectangle.queries,
                step_.share.kv_heads.begin * problem_.group + step_.share.group.begin);
  }
  Heads of_keys(size_t port, Range keys) const {
    return view(port, problem_.keys, keys, step_.share.kv_heads.begin);
  }
  Heads keys_seen(size_t port) const { return of_keys(port, step_.rectangle.keys); }

  /// In the workspace, as the call describes it.
  Heads staged(size_t port, int64_t part) const {
    const auto& [dims, strides] = step_.call.tensors[port];
    return {address_of(part),
            port == FusedCall::stats ? DType::fp32 : DType::bf16,
            {dims[0], dims[2], dims[1]},
            {strides[0], strides[2], strides[1]},
            dims[3]};
  }
  Heads result(size_t port) const {
    return plan_.widens_result ? staged(port, plan_.parts.result) : of_queries(port);
  }

  /// The first call for these key-value heads starts their sums, and the last stores them.
  void add_term(const Heads& term, size_t port, int64_t part) const {
    const int64_t row = term.counts[2] * term.width;
    const auto sums = [&](Range keys) {
      return Heads{address_of(part) + keys.begin * row * size_of(DType::fp32),
                   DType::fp32,
                   {term.counts[0], keys.size(), term.counts[2]},
                   {problem_.keys * row, row, term.width},
                   term.width};
    };
    const Range all{0, problem_.keys};
    if (step_.share.group.begin == 0 && step_.rectangle == plan_.rectangles.front())
      fill_heads(sums(all), 0, launch_.stream);
    add_heads(term, sums(step_.rectangle.keys), launch_.stream);
    if (step_.share.group.end == problem_.group && step_.rectangle == plan_.rectangles.back())
      copy_heads(sums(all), of_keys(port, all), launch_.stream);
  }

  const gpu::FusedPlan& plan_;
  const gpu::AttentionProblem& problem_;
  const FusedAttention::Step& step_;
  const Launch& launch_;
};

}  // namespace

FusedAttention::FusedAttention(const Signature& signature, Resources& resources, int64_t cap)
    : plan_(gpu::plan_fused(signature, cap)) {
  const int architecture = resources.streams.card().architecture;
  if (plan_.obstacle.empty()) plan_.obstacle = gpu::obstacle_on(architecture, plan_.problem);
  if (plan_.obstacle.empty() && user_forbids_cudnn()) plan_.obstacle = "LOCKSTEP_NO_CUDNN is set";
  // A plan has only an estimate of cuDNN's workspace.
  const int64_t reserved = gpu::attention_workspace(signature, cap);
  const int64_t available = reserved - gpu::WorkspaceParts::alignment;
  // Calls of a head or two leave much of a card idle, and only sm_90 is known to need them.
  if (plan_.obstacle.empty() && plan_.problem.backward && architecture / 10 != 9) {
    gpu::FusedPlan cautious = std::exchange(plan_, gpu::plan_fused(signature, reserved, gpu::Growth::linear));
    const int64_t needed = build_steps(resources);
    if (plan_.obstacle.empty() && plan_.parts.cudnn + needed <= available) return;
    plan_ = std::move(cautious);
  }
  for (int tried = 1; plan_.obstacle.empty(); ++tried) {
    const int64_t needed = build_steps(resources);
    if (!plan_.obstacle.empty() || plan_.parts.cudnn + needed <= available) return;
    plan_ = gpu::plan_fused(signature, plan_.bytes / 2);
    if (!plan_.obstacle.empty() || tried == most_plans_tried)
      plan_.obstacle = fmt::format("cuDNN asks for {} bytes of workspace, more than was planned", needed);
  }
}

int64_t FusedAttention::build_steps(Resources& resources) {
  if (!resources.cudnn) resources.cudnn = std::make_shared<cudnn::Plans>(resources.streams);
  steps_.clear();
  int64_t needed = 0;
  for (const gpu::FusedShare& share : plan_.shares()) {
    for (const gpu::MaskedRectangle& rectangle : plan_.rectangles) {
      const FusedCall call = plan_.call_for(share, rectangle);
      const cudnn::Built built = resources.cudnn->plan_for(call);
      if (!built.plan) {
        plan_.obstacle = built.refusal;
        return 0;
      }
      needed = std::max(needed, built.plan->workspace_bytes());
      steps_.push_back({share, rectangle, call, built.plan});
    }
  }
  return needed;
}

bool FusedAttention::serves(const Launch& launch) const {
  if (!plan_.obstacle.empty()) return false;
  for (size_t port = 0; port < FusedCall{plan_.problem.backward}.ports(); ++port) {
    const auto& operand = gpu::operand_at<Matrix>(launch, plan_.problem.backward, port);
    if (operand.dtype == DType::bf16 && reinterpret_cast<uintptr_t>(operand.data) % gpu::fused_alignment != 0)
      return false;
  }
  return true;
}

void FusedAttention::run(const Launch& launch) const {
  const bool backward = plan_.problem.backward;
  int64_t seeing = 0;
  for (const gpu::MaskedRectangle& rectangle : plan_.rectangles) seeing += rectangle.queries.size();
  if (seeing < plan_.problem.queries) {
    fill_heads(all_of_operand(launch.outputs[0]), 0, launch.stream);
    if (!backward)
      fill_heads(all_of_operand(launch.outputs[1]), -std::numeric_limits<float>::infinity(), launch.stream);
  }
  if (backward && seeing == 0) {
    fill_heads(all_of_operand(launch.outputs[1]), 0, launch.stream);
    fill_heads(all_of_operand(launch.outputs[2]), 0, launch.stream);
  }
  for (const Step& step : steps_) {
    const StepRunner runner(plan_, step, launch);
    backward ? runner.backward() : runner.forward();
  }
}

std::string FusedAttention::describe() const {
  if (!plan_.obstacle.empty()) return "tiled, because " + plan_.obstacle;
  return fmt::format("cuDNN, in {} call{}", steps_.size(), steps_.size() == 1 ? "" : "s");
}

}  // namespace lockstep::cuda
