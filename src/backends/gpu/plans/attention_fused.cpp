#include "backends/gpu/plans/attention_fused.hpp"

#include <fmt/format.h>

namespace lockstep::gpu {
namespace {

/// Each is a plan that cuDNN must compile. A block of a zigzag ring has about half as many at most.
constexpr size_t most_rectangles = 12;
/// cuDNN pads its own arrays to its blocks, which are at most this long.
constexpr int64_t cudnn_block = 128;
/// For its counters and descriptors.
constexpr int64_t cudnn_small_change = 64 << 10;

std::string obstacle_in(const Signature& signature, const AttentionProblem& problem) {
  if (!signature.op.as<ops::Attention>() && !signature.op.as<ops::AttentionGrad>())
    return "the probabilities are materialized";
  if (problem.dtype != DType::bf16) return "cuDNN has no fp32 attention";
  if (!problem.knows_places()) return "the keys' places are known only at run time";
  if (!problem.known.one_document) return "documents are masked";
  if (problem.rule.drops()) return "cuDNN's dropout cannot draw Lockstep's masks";
  if (problem.rule.cap > 0) return "a soft cap rules out cuDNN's own masks";
  if (problem.key_width % 8 != 0 || problem.value_width % 8 != 0) return "a head's width is no multiple of 8";
  for (size_t port = 0; port < FusedCall{problem.backward}.ports(); ++port) {
    const TensorLayout& operand = operand_at(signature.operands, problem.backward, port);
    if (operand.dtype == DType::bf16 && operand.row_stride * 2 % fused_alignment != 0)
      return "rows are not aligned to 16 bytes";
  }
  return {};
}

/// Sets `parts` and `bytes`, given the rest.
void lay_out_workspace(FusedPlan& plan, bool key_results_are_bf16, Growth growth) {
  const AttentionProblem& problem = plan.problem;
  const int64_t units = plan.largest.entries.size() * plan.largest.kv_heads.size();
  const int64_t heads = units * plan.largest.group.size();
  plan.sums_keys = problem.backward && (!key_results_are_bf16 || plan.rectangles.size() != 1 ||
                                        plan.rectangles[0].keys.size() < problem.keys ||
                                        plan.largest.group.size() < problem.group);
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t backward_bytes = 0;  // Of one head: dS in bf16, dq and the rows' sums, and its own dk and dv.
  for (const MaskedRectangle& each : plan.rectangles) {
    queries = std::max(queries, each.queries.size());
    keys = std::max(keys, each.keys.size());
    const int64_t down = round_up(each.queries.size(), cudnn_block);
    const int64_t across = round_up(each.keys.size(), cudnn_block);
    const int64_t d_scores = growth == Growth::quadratic ? 2 * down * across : 0;
    backward_bytes = std::max(backward_bytes, d_scores + 4 * down * (problem.key_width + 2) +
                                                  4 * across * (problem.key_width + problem.value_width));
  }
  const int64_t result_width = problem.backward ? problem.key_width : problem.value_width;
  const int64_t summed = plan.sums_keys ? units : 0;
  WorkspaceParts space;
  plan.parts = {.stats = space.take(4 * heads * queries),
                .result = space.take(plan.widens_result ? 2 * heads * queries * result_width : 0),
                .dk = space.take(2 * summed * keys * problem.key_width),
                .dv = space.take(2 * summed * keys * problem.value_width),
                .dk_sums = space.take(4 * summed * problem.keys * problem.key_width),
                .dv_sums = space.take(4 * summed * problem.keys * problem.value_width),
                .cudnn = space.take(cudnn_small_change + (problem.backward ? heads * backward_bytes : 0))};
  plan.bytes = space.bytes();
}

/// Cuts those that are taller into even strips.
std::vector<MaskedRectangle> strips_of(const std::vector<MaskedRectangle>& rectangles, int64_t tallest) {
  std::vector<MaskedRectangle> strips;
  for (const MaskedRectangle& each : rectangles) {
    const int64_t count = ceil_div(each.queries.size(), tallest);
    for (int64_t i = 0; i < count; ++i) strips.push_back(each.strip(part_of(each.queries, count, i)));
  }
  return strips;
}

/// Takes fewer entries at a time, then fewer heads, and last fewer queries, until the plan fits.
bool cut_to_fit(FusedPlan& plan, bool key_results_are_bf16, int64_t cap, Growth growth) {
  const auto fits = [&] {
    lay_out_workspace(plan, key_results_are_bf16, growth);
    return plan.bytes <= cap;
  };
  for (Range* const range : {&plan.largest.entries, &plan.largest.kv_heads, &plan.largest.group}) {
    for (const int64_t whole = range->end; range->end > 1; range->end = even_step(whole, range->end - 1, 1)) {
      if (fits()) return true;
    }
  }
  const std::vector<MaskedRectangle> uncut = plan.rectangles;
  for (int64_t tallest = plan.problem.queries / 2; !fits(); tallest /= 2) {
    if (tallest < cudnn_block) return false;
    plan.rectangles = strips_of(uncut, tallest);
  }
  return true;
}

}  // namespace

FusedPlan plan_fused(const Signature& signature, int64_t cap, Growth growth) {
  const AttentionProblem problem(signature);
  if (std::string obstacle = obstacle_in(signature, problem); !obstacle.empty())
    return {problem, std::move(obstacle)};
  const auto rectangles = rectangles_of(problem.sights());
  if (!rectangles || rectangles->size() > most_rectangles)
    return {problem, "the mask is not a few rectangles"};
  // cuDNN has kernels of another kind for one query, and no backward pass for one query and key.
  if (std::ranges::any_of(*rectangles, [](const MaskedRectangle& each) {
        return each.queries.size() == 1 || each.keys.size() == 1;
      })) {
    return {problem, "part of the mask has a single query or key"};
  }

  const std::vector<TensorLayout>& results = signature.operands.outputs;
  FusedPlan plan{.problem = problem,
                 .rectangles = *rectangles,
                 .largest = {{0, problem.entries}, {0, problem.kv_heads}, {0, problem.group}},
                 .widens_result = results[0].dtype != DType::bf16};
  for (size_t port = 0; port < FusedCall{problem.backward}.ports(); ++port)
    plan.row_strides[port] = operand_at(signature.operands, problem.backward, port).row_stride;
  const bool key_results_are_bf16 = results[1].dtype == DType::bf16 && results.back().dtype == DType::bf16;
  if (!cut_to_fit(plan, key_results_are_bf16, cap, growth))
    return {problem, "not even one head fits the workspace"};
  return plan;
}

std::vector<FusedShare> FusedPlan::shares() const {
  const auto pieces = [](int64_t whole, Range first) {
    std::vector<Range> each;
    each.reserve(static_cast<size_t>(ceil_div(whole, first.size())));
    for (int64_t i = 0; i < ceil_div(whole, first.size()); ++i)
      each.push_back(piece_of({0, whole}, first.size(), i));
    return each;
  };
  std::vector<FusedShare> all;
  for (const Range entries : pieces(problem.entries, largest.entries)) {
    for (const Range kv_heads : pieces(problem.kv_heads, largest.kv_heads)) {
      for (const Range group : pieces(problem.group, largest.group))
        all.push_back({entries, kv_heads, group});
    }
  }
  return all;
}

FusedCall FusedPlan::call_for(const FusedShare& share, const MaskedRectangle& rectangle) const {
  using enum FusedCall::Port;
  FusedCall call{problem.backward, {}, rectangle.mask, rectangle.window, problem.rule.scale};
  const int64_t entries = share.entries.size();
  for (size_t port = 0; port < call.ports(); ++port) {
    const bool of_keys = port == k || port == v || port == dk || port == dv;
    const int64_t heads = share.kv_heads.size() * (of_keys ? 1 : share.group.size());
    const int64_t tokens = (of_keys ? rectangle.keys : rectangle.queries).size();
    if (port == stats) {
      call.tensors[port] = {{entries, heads, tokens, 1}, {heads * tokens, tokens, 1, 1}};
      continue;
    }
    const bool has_key_width = port == q || port == k || port == dq || port == dk;
    const int64_t width = has_key_width ? problem.key_width : problem.value_width;
    const bool in_workspace = port >= dk ? sums_keys : widens_result && port == (problem.backward ? dq : out);
    const int64_t entry_tokens = of_keys ? problem.keys : problem.queries;
    const int64_t row = in_workspace ? heads * width : row_strides[port];
    call.tensors[port] = {{entries, heads, tokens, width},
                          {row * (in_workspace ? tokens : entry_tokens), width, row, 1}};
  }
  return call;
}

std::string obstacle_on(int architecture, const AttentionProblem& problem) {
  const int generation = architecture / 10;
  const int64_t widest = std::max(problem.key_width, problem.value_width);
  const bool is_latent = problem.key_width == 192 && problem.value_width == 128;
  if (widest <= 128 || (is_latent && (generation == 9 || generation == 10)) ||
      (generation == 9 && widest <= 256 && problem.key_width == problem.value_width)) {
    return {};
  }
  return fmt::format("cuDNN does not train keys of {} with values of {} on sm_{}", problem.key_width,
                     problem.value_width, architecture);
}

}  // namespace lockstep::gpu
