#include "compile/lower.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "compile/lifetimes.hpp"
#include "compile/update.hpp"

namespace lockstep {
namespace {

/// One micro-batch's passage through one segment.
struct Visit {
  const Segment* segment;
  int64_t micro_batch;
};

std::vector<Visit> visits_of(const Schedule& schedule, size_t pipeline_rank, const GraphBlocks& blocks) {
  std::map<std::pair<Phase, int64_t>, std::vector<const Segment*>> segments;
  std::vector<const Segment*> waiting;  // R runs as the start of the B that follows it in the graph.
  for (const Segment& segment : blocks.segments) {
    waiting.push_back(&segment);
    if (segment.phase == Phase::recompute) continue;
    std::ranges::copy(std::exchange(waiting, {}),
                      std::back_inserter(segments[{segment.phase, segment.section}]));
  }

  std::vector<Visit> visits;
  for (const Action& action : schedule.actions[pipeline_rank]) {
    const auto visit = [&](Phase phase, int64_t section) {
      for (const Segment* segment : segments[{phase, section}])
        visits.push_back({segment, action.micro_batch});
    };
    const Range sections = schedule.stages[action.stage];
    for (int64_t i = 0; i < sections.size(); ++i) {
      if (action.work == Action::Work::forward) {
        visit(Phase::forward, sections.begin + i);
        continue;
      }
      if (action.work != Action::Work::weights) visit(Phase::backward, sections.end - 1 - i);
      if (action.work != Action::Work::backward) visit(Phase::weights, sections.end - 1 - i);
    }
  }
  return visits;
}

BufferId state_buffer(const Value& value, ProgramBuilder& builder) {
  return builder.resident(value.name, Content::other, value.type.bytes());
}

std::vector<BucketUse> bucket_uses(std::span<const Visit> visits, const GraphBlocks& blocks) {
  std::vector<BucketUse> uses;
  for (const auto& [segment, micro_batch] : visits) {
    BucketUse& use = uses.emplace_back(BucketUse{{}, {}, micro_batch, segment->phase == Phase::forward});
    for (const size_t number : segment->use.symbols) {
      const Symbol symbol = blocks.symbols[number];
      if (symbol.kind == Symbol::Kind::weights) use.weights.push_back(symbol.index);
      if (symbol.kind == Symbol::Kind::gradients) use.gradients.push_back(symbol.index);
    }
  }
  return uses;
}

class Lowering {
 public:
  Lowering(const Job& job, const Task& task, const ShardedGraph& sharded, const GraphBlocks& blocks,
           ProgramBuilder& builder, std::vector<Visit> visits)
      : task_(task),
        sharded_(sharded),
        blocks_(blocks),
        builder_(builder),
        zero_(job.zero, job.mesh),
        visits_(std::move(visits)),
        uses_(bucket_uses(visits_, blocks)),
        weights_(builder, routine_, zero_, uses_, task.optimizer.has_value()),
        gradients_(builder, routine_, zero_, job.gradient_dtype, uses_) {}

  Routine run() && {
    for_each_total([&](const View& total, ValueId id) {
      append(builder_.call(ops::Clear{}, {}, {total}, "clear " + value(id).name));
    });
    for (int64_t use = 0; use < std::ssize(visits_); ++use) {
      weights_.before(use);
      gradients_.before(use);
      append(call_for(use));
      gradients_.after(use);
    }
    for_each_total([&](const View& total, ValueId id) { reduce_total(total, id); });
    if (task_.optimizer) lower_update(builder_, routine_, zero_, *task_.optimizer, gradients_.finish());
    return std::move(routine_);
  }

 private:
  const Value& value(ValueId id) const { return sharded_.graph.values[id]; }
  void append(Call call) { routine_.calls.push_back(std::move(call)); }

  template <class Use>
  void for_each_total(Use use) {
    for (ValueId id = 0; id < sharded_.graph.values.size(); ++id) {
      if (value(id).role == Role::total)
        use({value_buffer(id, 0), 0, TensorLayout::dense(value(id).type)}, id);
    }
  }

  void reduce_total(const View& total, ValueId id) {
    BlockDraft draft{Stream::communication};
    for (size_t axis = 0; const Placement placement : sharded_.distributions[id].placements) {
      if (placement == Placement::partial()) {
        draft.add(ops::Reshard{{}, axis, placement, Placement::replicated()}, {}, {}, {total});
      }
      ++axis;
    }
    if (!draft.steps.empty()) append(builder_.call(draft, "reduce " + value(id).name));
  }

  Call call_for(int64_t use) {
    const auto [segment, micro_batch] = visits_[static_cast<size_t>(use)];
    std::vector<BufferId> buffers;
    buffers.reserve(segment->use.symbols.size());
    for (const size_t number : segment->use.symbols)
      buffers.push_back(buffer_for(blocks_.symbols[number], use, micro_batch));
    return builder_.call(segment->use, std::move(buffers), micro_batch);
  }

  BufferId buffer_for(Symbol symbol, int64_t use, int64_t micro_batch) {
    switch (symbol.kind) {
      case Symbol::Kind::weights: return weights_.buffer(symbol.index, use);
      case Symbol::Kind::gradients: return gradients_.buffer(symbol.index, use);
      case Symbol::Kind::value: return value_buffer(symbol.index, micro_batch);
      case Symbol::Kind::frame: break;
    }
    const auto [entry, is_new] = frames_.try_emplace({symbol.index, micro_batch});
    const Frame& frame = blocks_.frames[symbol.index];
    if (is_new) entry->second = builder_.transient(frame.name, Content::activations, frame.bytes);
    return entry->second;
  }

  BufferId value_buffer(ValueId id, int64_t micro_batch) {
    const Value& port = value(id);
    if (port.role == Role::state) return state_buffer(port, builder_);
    const bool is_total = port.role == Role::total;
    std::vector<BufferId>& buffers = routine_.ports[port.name];
    while (std::ssize(buffers) < (is_total ? 1 : task_.schedule.micro_batches)) {
      buffers.push_back(builder_.resident(fmt::format("{}.{}[{}]", task_.name, port.name, buffers.size()),
                                          Content::other, port.type.bytes()));
    }
    return buffers[is_total ? 0 : static_cast<size_t>(micro_batch)];
  }

  const Task& task_;
  const ShardedGraph& sharded_;
  const GraphBlocks& blocks_;
  ProgramBuilder& builder_;
  ZeroPlan zero_;
  std::vector<Visit> visits_;
  std::vector<BucketUse> uses_;  ///< For each visit.
  Routine routine_;
  WeightLifetimes weights_;
  GradientLifetimes gradients_;
  std::map<std::pair<size_t, int64_t>, BufferId> frames_;
};

}  // namespace

Routine lower(const Job& job, const Task& task, const ShardedGraph& sharded, const GraphBlocks& blocks,
              ProgramBuilder& builder, int64_t rank) {
  const auto pipeline_rank = static_cast<size_t>(job.mesh.coordinate(rank, job.mesh.along("pp", {Axis::pp})));
  return Lowering(job, task, sharded, blocks, builder, visits_of(task.schedule, pipeline_rank, blocks)).run();
}

Routine lower_setup(const Graph& graph, const GraphBlocks& blocks, ProgramBuilder& builder) {
  Routine routine;
  for (const Segment& segment : blocks.segments) {
    if (segment.phase != Phase::setup) continue;
    std::vector<BufferId> buffers;
    buffers.reserve(segment.use.symbols.size());
    for (const size_t number : segment.use.symbols) {
      buffers.push_back(state_buffer(graph.values[blocks.symbols[number].index], builder));
    }
    routine.calls.push_back(builder.call(segment.use, std::move(buffers)));
  }
  return routine;
}

}  // namespace lockstep
