#include "compile/update.hpp"

#include <ranges>

namespace lockstep {
namespace {

const Bucket& bucket_at(const ProgramBuilder& builder, size_t index) {
  return builder.program().parameters.buckets()[index];
}

/// The longest runs of a bucket's elements whose gradients are partial on `axis`.
std::vector<Range> partial_runs(const ParameterTable& table, const Bucket& bucket, size_t axis) {
  std::vector<Range> runs;
  for (const size_t index : bucket.parameters) {
    const ParameterRecord& record = table.records()[index];
    if (record.gradient_placements[axis] != Placement::partial()) continue;
    if (runs.empty() || runs.back().end != record.elements.begin) runs.push_back(record.elements);
    runs.back().end = record.elements.end;
  }
  return runs;
}

Op optimizer_for(const Bucket& bucket, const Optimizer& optimizer) {
  return std::visit(
      [&](auto op) {
        op.rule.decayed_elements = intersect(bucket.owned, {0, bucket.decayed_elements}).size();
        return Op(op);
      },
      optimizer);
}

std::vector<View> updated_state(const BucketState& state, DType dtype, Range elements) {
  std::vector<View> views{flat_view(state.master.value_or(state.weights), DType::fp32, elements)};
  for (const BufferId moment : state.moments) views.push_back(flat_view(moment, DType::fp32, elements));
  if (state.master) views.push_back(flat_view(state.weights, dtype, elements));
  return views;
}

}  // namespace

std::vector<BucketState> reserve_state(ProgramBuilder& builder, const std::optional<Optimizer>& optimizer) {
  const ParameterTable& table = builder.program().parameters;
  std::vector<BucketState> states;
  for (const Bucket& bucket : table.buckets()) {
    const auto reserve = [&](const std::string& kind, Content content, DType dtype) {
      return builder.resident(kind + " " + bucket.name, content, bucket.owned.size() * size_of(dtype));
    };
    BucketState& state =
        states.emplace_back(BucketState{reserve("weights", Content::weights, table.dtype())});
    if (!optimizer) continue;
    if (table.dtype() != DType::fp32) state.master = reserve("master", Content::optimizer, DType::fp32);
    if (std::holds_alternative<ops::AdamW>(*optimizer)) {
      state.moments = {reserve("m", Content::optimizer, DType::fp32),
                       reserve("v", Content::optimizer, DType::fp32)};
    }
  }
  return states;
}

BufferId gradient_buffer(ProgramBuilder& builder, size_t bucket) {
  const Bucket& found = bucket_at(builder, bucket);
  return builder.resident("gradients " + found.name, Content::gradients,
                          found.elements * size_of(DType::fp32));
}

Call clear_gradients(ProgramBuilder& builder, size_t bucket) {
  const Bucket& found = bucket_at(builder, bucket);
  const View gradients = flat_view(gradient_buffer(builder, bucket), DType::fp32, {0, found.elements});
  return builder.call(ops::Clear{}, {}, {gradients}, "clear " + found.name);
}

void reduce_gradients(ProgramBuilder& builder, size_t bucket, Routine& routine) {
  const Program& program = builder.program();
  BlockDraft draft{Stream::communication};
  for (size_t axis = 0; axis < program.axes.size(); ++axis) {
    for (const Range run : partial_runs(program.parameters, bucket_at(builder, bucket), axis)) {
      draft.steps.push_back({ops::Reshard{{}, axis, Placement::partial(), Placement::replicated()},
                             {{}, {}, {flat_view(gradient_buffer(builder, bucket), DType::fp32, run)}}});
    }
  }
  if (!draft.steps.empty())
    routine.calls.push_back(builder.call(draft, "reduce " + bucket_at(builder, bucket).name));
}

void lower_update(ProgramBuilder& builder, const Optimizer& optimizer, Routine& routine) {
  const auto port = [&](std::string_view name, int64_t bytes) {
    const BufferId buffer = builder.resident(std::string(name), Content::other, bytes);
    routine.ports.emplace(name, std::vector{buffer});
    return buffer;
  };
  const View squared_norm = scalar_view(port(squared_norm_port, sizeof(double)), DType::fp64);
  const View scalars = flat_view(port(step_scalars_port, sizeof(ops::StepScalars)), DType::fp64,
                                 {0, sizeof(ops::StepScalars) / sizeof(double)});
  const Program& program = builder.program();
  const std::vector<Bucket>& buckets = program.parameters.buckets();
  const auto gradients = [&](size_t bucket) {
    return flat_view(gradient_buffer(builder, bucket), DType::fp32, buckets[bucket].owned);
  };
  std::vector<Call>& calls = routine.calls;

  calls.push_back(builder.call(ops::Clear{}, {}, {squared_norm}, "clear norm"));
  // Last bucket first, which is the order in which their reductions finish.
  for (size_t bucket = buckets.size(); bucket-- > 0;) {
    calls.push_back(builder.call(ops::SquaredNorm{}, {gradients(bucket)}, {squared_norm},
                                 "norm " + buckets[bucket].name));
  }
  for (size_t bucket = 0; bucket < buckets.size(); ++bucket) {
    const Range elements{0, buckets[bucket].owned.size()};
    calls.push_back(builder.call(optimizer_for(buckets[bucket], optimizer),
                                 {gradients(bucket), squared_norm, scalars},
                                 updated_state(program.state[bucket], program.parameters.dtype(), elements),
                                 "update " + buckets[bucket].name));
  }
}

}  // namespace lockstep
