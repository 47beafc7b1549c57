#include "compile/builder.hpp"

#include <algorithm>
#include <limits>

#include "base/error.hpp"

namespace lockstep {
size_t ProgramBuilder::axis(const SubAxis& axis) { return index_after_adding(program_.axes, axis); }

BufferId ProgramBuilder::resident(const std::string& name, Content content, int64_t bytes) {
  const auto [entry, is_new] = residents_.try_emplace(name, program_.buffers.size());
  if (is_new) program_.buffers.push_back({name, content, bytes, true});
  LOCKSTEP_CHECK(program_.buffers[entry->second].bytes == bytes, "{} is wanted in two sizes", name);
  return entry->second;
}

BufferId ProgramBuilder::transient(std::string name, Content content, int64_t bytes) {
  program_.buffers.push_back({std::move(name), content, bytes, false});
  return program_.buffers.size() - 1;
}

BlockUse ProgramBuilder::add_block(const BlockDraft& draft, std::string label) {
  BlockUse use{.symbols = draft.releases};
  constexpr SlotUse whole{{0, std::numeric_limits<int64_t>::max()}, true};
  Block block{draft.stream, {}, std::vector(draft.releases.size(), whole)};
  // The temporaries' lifetimes, then those of the instructions' workspaces.
  std::vector<Lifetime> scratch;
  scratch.reserve(draft.temporaries.size() + draft.steps.size());
  for (const int64_t bytes : draft.temporaries) scratch.push_back({bytes});
  for (int64_t time = 0; const auto& [op, views] : draft.steps) {
    const Range now{time, time + 1};
    ++time;
    const Signature signature{op, views.map([](const View& view) { return view.layout; })};
    const int64_t workspace = workspace_bytes_(signature);
    block.instructions.push_back({index_after_adding(program_.signatures, signature), {}, {}, workspace});
    scratch.push_back({workspace, now});
    views.for_each([&](const View& view, Side side) {
      if (view.temporary) {
        scratch[view.symbol].cover(now);
        return;
      }
      const size_t slot = index_after_adding(use.symbols, view.symbol);
      block.slots.resize(use.symbols.size());
      auto& [bytes, writes] = block.slots[slot];
      bytes = hull(bytes, {view.offset, view.offset + view.layout.span_bytes()});
      writes = writes || side != Side::inputs;
    });
  }

  const Packing packing = pack(scratch);
  const size_t scratch_slot = use.symbols.size();
  use.scratch_bytes = packing.bytes;
  if (use.scratch_bytes > 0) block.slots.push_back(whole);
  for (size_t i = 0; i < draft.steps.size(); ++i) {
    Instruction& instruction = block.instructions[i];
    instruction.operands = draft.steps[i].operands.map([&](const View& view) {
      return view.temporary ? Location{scratch_slot, packing.offsets[view.symbol] + view.offset}
                            : Location{index_after_adding(use.symbols, view.symbol), view.offset};
    });
    if (instruction.workspace_bytes > 0) {
      instruction.workspace = Location{scratch_slot, packing.offsets[draft.temporaries.size() + i]};
    }
  }
  use.block = index_after_adding(program_.blocks, block);
  const auto [entry, is_new] = labels_.try_emplace(label, program_.labels.size());
  if (is_new) program_.labels.push_back(std::move(label));
  use.label = entry->second;
  return use;
}

Call ProgramBuilder::call(const BlockUse& use, std::vector<BufferId> buffers,
                          std::optional<int64_t> micro_batch) {
  if (use.scratch_bytes > 0) buffers.push_back(transient("scratch", Content::activations, use.scratch_bytes));
  return {use.block, std::move(buffers), use.label, micro_batch};
}

Call ProgramBuilder::call(const BlockDraft& draft, const std::string& label,
                          std::optional<int64_t> micro_batch) {
  const BlockUse use = add_block(draft, label);
  return call(use, use.symbols, micro_batch);
}

Call ProgramBuilder::call(const Op& op, std::vector<View> inputs, std::vector<View> updates,
                          const std::string& label) {
  BlockDraft draft{stream_for(op)};
  draft.add(op, std::move(inputs), {}, std::move(updates));
  return call(draft, label);
}

View flat_view(BufferId buffer, DType dtype, Range range) {
  return {buffer, range.begin * size_of(dtype), TensorLayout::dense({dtype, {{Dim::element, range.size()}}})};
}

View scalar_view(BufferId buffer, DType dtype) { return {buffer, 0, TensorLayout::dense({dtype, {}})}; }

}  // namespace lockstep
