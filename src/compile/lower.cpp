#include "compile/lower.hpp"

#include <algorithm>

#include "base/error.hpp"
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
  for (const Segment& segment : blocks.segments)
    segments[{segment.phase, segment.section}].push_back(&segment);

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

class Lowering {
 public:
  Lowering(const Task& task, const ShardedGraph& sharded, const GraphBlocks& blocks, ProgramBuilder& builder)
      : task_(task), sharded_(sharded), blocks_(blocks), builder_(builder) {}

  Routine run(std::span<const Visit> visits) && {
    std::map<size_t, Range> adding;  // For each bucket, the visits from the first that adds to its gradients.
    for (int64_t i = 0; const Visit& visit : visits) {
      for (const size_t bucket : buckets_added_to(visit))
        adding.try_emplace(bucket, Range{i, i}).first->second.end = i + 1;
      ++i;
    }

    for_each_total([&](const View& total, ValueId id) {
      append(builder_.call(ops::Clear{}, {}, {total}, "clear " + value(id).name));
    });
    for (int64_t i = 0; const Visit& visit : visits) {
      const std::vector<size_t> buckets = buckets_added_to(visit);
      for (const size_t bucket : buckets) {
        if (adding[bucket].begin == i) append(clear_gradients(builder_, bucket));
      }
      append(call_for(visit));
      ++i;
      // A bucket sets off as soon as it is complete, and travels while earlier layers are still at work.
      for (const size_t bucket : buckets) {
        if (adding[bucket].end == i) reduce_gradients(builder_, bucket, routine_);
      }
    }
    for_each_total([&](const View& total, ValueId id) { reduce_total(total, id); });
    if (task_.optimizer) lower_update(builder_, *task_.optimizer, routine_);
    return std::move(routine_);
  }

 private:
  const Value& value(ValueId id) const { return sharded_.graph.values[id]; }
  void append(Call call) { routine_.calls.push_back(std::move(call)); }

  std::vector<size_t> buckets_added_to(const Visit& visit) const {
    std::vector<size_t> buckets;
    for (const size_t number : visit.segment->use.symbols) {
      const Symbol symbol = blocks_.symbols[number];
      if (symbol.kind == Symbol::Kind::gradients) buckets.push_back(symbol.index);
    }
    return buckets;
  }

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
        draft.steps.push_back(
            {ops::Reshard{{}, axis, placement, Placement::replicated()}, {{}, {}, {total}}});
      }
      ++axis;
    }
    if (!draft.steps.empty()) append(builder_.call(draft, "reduce " + value(id).name));
  }

  Call call_for(const Visit& visit) {
    std::vector<BufferId> buffers;
    for (const size_t number : visit.segment->use.symbols) {
      buffers.push_back(buffer_for(blocks_.symbols[number], visit.micro_batch));
    }
    return builder_.call(visit.segment->use, std::move(buffers), visit.micro_batch);
  }

  BufferId buffer_for(Symbol symbol, int64_t micro_batch) {
    switch (symbol.kind) {
      case Symbol::Kind::weights: return builder_.program().state[symbol.index].weights;
      case Symbol::Kind::gradients: return gradient_buffer(builder_, symbol.index);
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
  std::map<std::pair<size_t, int64_t>, BufferId> frames_;
  Routine routine_;
};

}  // namespace

Routine lower(const Task& task, const ShardedGraph& sharded, const GraphBlocks& blocks,
              ProgramBuilder& builder, int64_t rank) {
  const Mesh& mesh = builder.program().mesh;
  const auto pipeline_rank = static_cast<size_t>(mesh.coordinate(rank, mesh.along("pp", {Axis::pp})));
  return Lowering(task, sharded, blocks, builder).run(visits_of(task.schedule, pipeline_rank, blocks));
}

Routine lower_setup(const Graph& graph, const GraphBlocks& blocks, ProgramBuilder& builder) {
  Routine routine;
  for (const Segment& segment : blocks.segments) {
    if (segment.phase != Phase::setup) continue;
    std::vector<BufferId> buffers;
    for (const size_t number : segment.use.symbols) {
      buffers.push_back(state_buffer(graph.values[blocks.symbols[number].index], builder));
    }
    routine.calls.push_back(builder.call(segment.use, std::move(buffers)));
  }
  return routine;
}

}  // namespace lockstep
