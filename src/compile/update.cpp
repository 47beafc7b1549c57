#include "compile/update.hpp"

#include "base/hash.hpp"

namespace lockstep {
namespace {

Op optimizer_for(const Bucket& bucket, const BucketState& state, Optimizer optimizer) {
  if (auto* adamw = std::get_if<ops::AdamW>(&optimizer); adamw && state.moment_dtype == DType::bf16) {
    adamw->noise_key = hash_bytes(std::as_bytes(std::span(bucket.name)), adamw->noise_key);
    adamw->first_element = bucket.owned.begin;
  }
  return std::visit(
      [&](auto& op) {
        op.rule.decayed_elements = intersect(bucket.owned, {0, bucket.decayed_elements}).size();
        return Op(op);
      },
      optimizer);
}

std::vector<View> updated_state(const Bucket& bucket, const BucketState& state, DType dtype) {
  const Range all{0, bucket.owned.size()};
  const int64_t first = bucket.owned.begin - state.resident_weights.begin;
  const View weights = flat_view(state.weights, dtype, {first, first + all.end});
  std::vector<View> views{state.master ? flat_view(*state.master, DType::fp32, all) : weights};
  for (const BufferId moment : state.moments) views.push_back(flat_view(moment, state.moment_dtype, all));
  if (state.master) views.push_back(weights);
  return views;
}

/// Each logical element counts once: the owners' parts are summed over one copy of the state.
void lower_norm(ProgramBuilder& builder, Routine& routine, const ZeroPlan& zero,
                std::span<const View> gradients, const View& squared_norm) {
  const bool exact = gradients.front().layout.dtype == DType::fixed64;
  const View sum = exact
                       ? flat_view(builder.resident("square limbs", Content::other, sizeof(ops::SquareLimbs)),
                                   DType::int64, {0, sizeof(ops::SquareLimbs) / sizeof(int64_t)})
                       : squared_norm;
  std::vector<Call>& calls = routine.calls;
  calls.push_back(builder.call(ops::Clear{}, {}, {sum}, "clear norm"));
  // Last bucket first, which is the order in which their reductions finish.
  for (size_t bucket = gradients.size(); bucket-- > 0;) {
    calls.push_back(builder.call(exact ? Op(ops::SumSquaresExactly{}) : Op(ops::SquaredNorm{}),
                                 {gradients[bucket]}, {sum},
                                 "norm " + builder.program().parameters.buckets()[bucket].name));
  }
  if (zero.stage > 0) {
    BlockDraft draft{Stream::communication};
    draft.add(ops::Reshard{{}, builder.axis(zero.shards), Placement::partial(), Placement::replicated()}, {},
              {}, {sum});
    calls.push_back(builder.call(draft, "reduce norm"));
  }
  if (exact) {
    const View refused = flat_view(routine.ports.find(refused_terms_port)->second[0], DType::int64, {0, 2});
    calls.push_back(builder.call(ops::RoundSquares{}, {sum, refused}, {squared_norm}, "round norm"));
  }
}

}  // namespace

std::vector<BucketState> reserve_state(ProgramBuilder& builder, const Job& job, const ZeroPlan& zero) {
  const ParameterTable& table = builder.program().parameters;
  const std::optional<Optimizer>& optimizer = job.tasks.front().optimizer;
  std::vector<BucketState> states;
  for (const Bucket& bucket : table.buckets()) {
    BucketState& state = states.emplace_back();
    state.resident_weights = zero.stage == 3 ? bucket.owned : Range{0, bucket.elements};
    state.weights = builder.resident("weights " + bucket.name, Content::weights,
                                     state.resident_weights.size() * size_of(table.dtype()));
    if (!optimizer) continue;
    const auto reserve_owned = [&](const std::string& kind, DType dtype) {
      return builder.resident(kind + " " + bucket.name, Content::optimizer,
                              bucket.owned.size() * size_of(dtype));
    };
    if (table.dtype() != DType::fp32) state.master = reserve_owned("master", DType::fp32);
    if (std::holds_alternative<ops::AdamW>(*optimizer)) {
      state.moment_dtype = job.moment_dtype;
      state.moments = {reserve_owned("m", job.moment_dtype), reserve_owned("v", job.moment_dtype)};
    }
  }
  return states;
}

void lower_update(ProgramBuilder& builder, Routine& routine, const ZeroPlan& zero, const Optimizer& optimizer,
                  std::span<const View> gradients) {
  const auto port = [&](std::string_view name, int64_t bytes) {
    const BufferId buffer = builder.resident(std::string(name), Content::other, bytes);
    routine.ports.emplace(name, std::vector{buffer});
    return buffer;
  };
  const View squared_norm = scalar_view(port(squared_norm_port, sizeof(double)), DType::fp64);
  const View scalars = flat_view(port(step_scalars_port, sizeof(ops::StepScalars)), DType::fp64,
                                 {0, sizeof(ops::StepScalars) / sizeof(double)});
  lower_norm(builder, routine, zero, gradients, squared_norm);

  const Program& program = builder.program();
  for (size_t index = 0; const Bucket& bucket : program.parameters.buckets()) {
    const BucketState& state = program.state[index];
    routine.calls.push_back(
        builder.call(optimizer_for(bucket, state, optimizer), {gradients[index++], squared_norm, scalars},
                     updated_state(bucket, state, program.parameters.dtype()), "update " + bucket.name));
  }
}

}  // namespace lockstep
