#include "compile/allocate.hpp"

#include <numeric>

#include "compile/packing.hpp"
#include "compile/streams.hpp"

namespace lockstep {
namespace {

/// For each buffer, in calls. Resident buffers and those of other routines have none.
std::vector<Lifetime> transient_lifetimes(const Program& program, const Routine& routine) {
  const std::vector<Range> spans = busy_spans(program, routine);
  std::vector<Lifetime> lifetimes(program.buffers.size());
  for (size_t index = 0; index < routine.calls.size(); ++index) {
    for (const BufferId id : routine.calls[index].buffers) {
      if (program.buffers[id].resident) continue;
      lifetimes[id].bytes = program.buffers[id].bytes;
      lifetimes[id].cover(spans[index]);
    }
  }
  return lifetimes;
}

}  // namespace

void allocate(Program& program) {
  int64_t resident_bytes = 0;
  for (Buffer& buffer : program.buffers) {
    if (!buffer.resident) continue;
    buffer.offset = resident_bytes;
    resident_bytes += round_up(buffer.bytes, buffer_alignment);
  }
  program.arena_bytes = resident_bytes;
  for (const auto& [name, routine] : program.routines) {
    const std::vector<Lifetime> lifetimes = transient_lifetimes(program, routine);
    const Packing packing = pack(lifetimes);
    for (BufferId id = 0; id < lifetimes.size(); ++id) {
      if (!lifetimes[id].time.empty()) program.buffers[id].offset = resident_bytes + packing.offsets[id];
    }
    program.arena_bytes = std::max(program.arena_bytes, resident_bytes + packing.bytes);
  }
}

std::array<int64_t, content_count> peak_bytes_by_content(const Program& program) {
  using Tally = std::array<int64_t, content_count>;
  const auto total = [](const Tally& tally) { return std::reduce(tally.begin(), tally.end()); };
  const auto content_of = [&](BufferId id) { return static_cast<size_t>(program.buffers[id].content); };
  Tally resident{};
  for (BufferId id = 0; id < program.buffers.size(); ++id) {
    if (program.buffers[id].resident) resident[content_of(id)] += program.buffers[id].bytes;
  }
  Tally peak = resident;
  for (const auto& [name, routine] : program.routines) {
    std::vector<Tally> changes(routine.calls.size() + 1);
    for (BufferId id = 0; const auto& [bytes, time] : transient_lifetimes(program, routine)) {
      changes[static_cast<size_t>(time.begin)][content_of(id)] += bytes;
      changes[static_cast<size_t>(time.end)][content_of(id)] -= bytes;
      ++id;
    }
    Tally alive = resident;
    for (const Tally& change : changes) {
      for (size_t content = 0; content < content_count; ++content) alive[content] += change[content];
      if (total(alive) > total(peak)) peak = alive;
    }
  }
  return peak;
}

}  // namespace lockstep
