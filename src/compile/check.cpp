#include "compile/check.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.hpp"
#include "compile/listing.hpp"

namespace lockstep {
namespace {

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(
      "the compiled program is unsafe, so it was not started. This is a bug in Lockstep; please report "
      "it.\n{}",
      fmt::format(format, std::forward<Args>(args)...));
}

/// Replays a routine's reads and writes over a map of the arena.
class MemoryReplay {
 public:
  MemoryReplay(const Program& program, std::string_view name, const Routine& routine)
      : program_(program), name_(name), routine_(routine), stretches_{{0, {}}} {
    for (BufferId id = 0; id < program.buffers.size(); ++id) {
      const Buffer& buffer = program.buffers[id];
      if (buffer.offset < 0 || buffer.offset + buffer.bytes > program.arena_bytes)
        reject("{} leaves the arena", buffer.name);
      if (!buffer.resident) continue;
      for_each_stretch({buffer.offset, buffer.offset + buffer.bytes}, [&](Stretch& stretch) {
        if (stretch.owner) reject("{} overlaps {}", buffer.name, program.buffers[*stretch.owner].name);
        stretch.owner = id;
      });
    }
  }

  void run() {
    std::array<Clock, stream_count> clocks{};
    std::vector<Clock> clock_after(routine_.calls.size());
    for (size_t index = 0; index < routine_.calls.size(); ++index) {
      const Call& call = routine_.calls[index];
      const auto stream = static_cast<size_t>(program_.stream_of(call));
      Clock& clock = clocks[stream];
      for (const size_t awaited : call.waits) {
        if (awaited >= index)
          reject("call {}, {}, waits for call {}, which is issued later", index, program_.describe(call),
                 awaited);
        std::ranges::transform(clock, clock_after[awaited], clock.begin(),
                               [](size_t a, size_t b) { return std::max(a, b); });
      }
      clock[stream] = index + 1;
      clock_after[index] = clock;
      for (const Instruction& instruction : program_.blocks[call.block].instructions) {
        replay({index, &instruction, stream}, clock);
      }
    }
  }

 private:
  /// For each stream, how many of the routine's calls are known to have finished on it.
  using Clock = std::array<size_t, stream_count>;
  struct Touch {
    size_t call = 0;
    const Instruction* instruction = nullptr;
    size_t stream = 0;
  };
  struct Stretch {
    std::optional<BufferId> owner;
    Touch write;
    std::array<Touch, stream_count> reads;
  };

  template <class Visit>
  void for_each_stretch(Range bytes, Visit visit) {
    const auto cut_at = [&](int64_t offset) {
      const auto holder = std::prev(stretches_.upper_bound(offset));
      return stretches_.try_emplace(holder, offset, holder->second);
    };
    const auto end = cut_at(bytes.end);
    for (auto entry = cut_at(bytes.begin); entry != end; ++entry) visit(entry->second);
  }

  std::string show(const Touch& touch) const {
    if (!touch.instruction) return "  nothing";
    const Call& call = routine_.calls[touch.call];
    return fmt::format("  call {} of {}, {}, on the {} stream: {}", touch.call, name_,
                       program_.describe(call), name_of(program_.stream_of(call)),
                       describe(program_, *touch.instruction));
  }

  void replay(const Touch& touch, const Clock& clock) {
    const Instruction& instruction = *touch.instruction;
    const Signature& signature = program_.signatures[instruction.signature];
    for (const Side side : {Side::inputs, Side::updates, Side::outputs}) {
      const bool reads = side != Side::outputs && signature.op.as<ops::Clear>() == nullptr;
      for (size_t i = 0; const TensorLayout& layout : signature.operands.on(side)) {
        const int64_t elements = (layout.rows() - 1) * layout.row_stride + layout.columns();
        access(touch, clock, instruction.operands.on(side)[i++], elements * size_of(layout.dtype), reads,
               side != Side::inputs);
      }
    }
    if (instruction.workspace)
      access(touch, clock, *instruction.workspace, instruction.workspace_bytes, false, true);
  }

  void access(const Touch& touch, const Clock& clock, Location location, int64_t bytes, bool reads,
              bool writes) {
    const BufferId id = routine_.calls[touch.call].buffers[location.slot];
    const Buffer& buffer = program_.buffers[id];
    if (location.offset + bytes > buffer.bytes)
      reject("this runs past the end of {}:\n{}", buffer.name, show(touch));
    const auto require_before = [&](const Touch& earlier) {
      if (!earlier.instruction || earlier.call < clock[earlier.stream]) return;
      reject("a race: nothing orders these two, and one writes the bytes of {} that the other uses:\n{}\n{}",
             buffer.name, show(earlier), show(touch));
    };
    const int64_t start = buffer.offset + location.offset;
    for_each_stretch({start, start + bytes}, [&](Stretch& stretch) {
      require_before(stretch.write);
      if (stretch.owner != id && stretch.owner && program_.buffers[*stretch.owner].resident) {
        reject("{} overlaps {} in:\n{}", buffer.name, program_.buffers[*stretch.owner].name, show(touch));
      }
      if (stretch.owner != id && reads) {
        reject("this reads {}:\n{}\nbut those bytes hold {}, written by:\n{}", buffer.name, show(touch),
               stretch.owner ? program_.buffers[*stretch.owner].name : "no buffer", show(stretch.write));
      }
      if (writes) {
        std::ranges::for_each(stretch.reads, require_before);
        stretch = {id, touch, {}};
      } else {
        stretch.reads[touch.stream] = touch;
      }
    });
  }

  const Program& program_;
  std::string_view name_;
  const Routine& routine_;
  std::map<int64_t, Stretch> stretches_;  ///< By their first byte. Each reaches to the next.
};

/// An itinerary's line starts with its axis.
size_t axis_of(const std::string& line) { return std::stoul(line.substr(line.find(' '))); }

}  // namespace

void check_memory_use(const Program& program) {
  for (const auto& [name, routine] : program.routines) MemoryReplay(program, name, routine).run();
}

Itinerary itinerary_of(const Program& program) {
  Itinerary lines;
  for (const auto& [name, routine] : program.routines) {
    for (const Call& call : routine.calls) {
      for (const Instruction& instruction : program.blocks[call.block].instructions) {
        const Signature& signature = program.signatures[instruction.signature];
        const auto* reshard = signature.op.as<ops::Reshard>();
        if (!reshard || reshard->collective() == "local") continue;
        // The whole tensor is the same on every rank, however uneven its shards.
        const Side side = reshard->whole_side(!signature.operands.updates.empty());
        const Location whole = instruction.operands.on(side)[0];
        lines.push_back(fmt::format("axis {} {} of {} {}, in {} of {}", reshard->axis, reshard->collective(),
                                    program.buffers[call.buffers[whole.slot]].name,
                                    to_string(signature.operands.on(side)[0].type()), program.describe(call),
                                    name));
      }
    }
  }
  return lines;
}

void check_collective_order(const Program& program, std::span<const Itinerary* const> by_rank) {
  // Ranks that all issue the same list follow one global order.
  if (std::ranges::all_of(by_rank, [&](const Itinerary* lines) { return *lines == *by_rank[0]; })) return;

  std::vector<size_t> done(by_rank.size());
  const std::string finished = "nothing: it has finished";
  const auto next_of = [&](int64_t rank) -> const std::string& {
    const auto index = static_cast<size_t>(rank);
    return done[index] < by_rank[index]->size() ? (*by_rank[index])[done[index]] : finished;
  };
  std::optional<std::pair<int64_t, int64_t>> stuck;
  for (bool advanced = true; advanced;) {
    advanced = false;
    stuck.reset();
    for (int64_t rank = 0; rank < std::ssize(by_rank); ++rank) {
      const std::string& line = next_of(rank);
      if (&line == &finished) continue;
      const std::vector<int64_t> group = program.mesh.group(rank, program.axes.at(axis_of(line)));
      const auto absent =
          std::ranges::find_if(group, [&](int64_t member) { return next_of(member) != line; });
      if (absent == group.end()) {
        for (const int64_t member : group) ++done[static_cast<size_t>(member)];
        advanced = true;
      } else if (!stuck) {
        stuck = {rank, *absent};
      }
    }
  }
  if (!stuck) return;
  const auto [rank, peer] = *stuck;
  reject(
      "a deadlock, or a sum of different values: rank {} waits for rank {} in\n  {}\nwhile rank {} is in\n  "
      "{}",
      rank, peer, next_of(rank), peer, next_of(peer));
}

}  // namespace lockstep
