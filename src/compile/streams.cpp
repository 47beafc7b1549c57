#include "compile/streams.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>

namespace lockstep {
namespace {

/// For each stream, one more than the index of a call on it; 0 is none.
using Frontier = std::array<size_t, stream_count>;

void advance(Frontier& frontier, const Frontier& other) {
  for (size_t stream = 0; stream < stream_count; ++stream)
    frontier[stream] = std::max(frontier[stream], other[stream]);
}

size_t stream_number(const Program& program, const Call& call) {
  return static_cast<size_t>(program.stream_of(call));
}

constexpr auto compute_number = static_cast<size_t>(Stream::compute);

}  // namespace

void order_streams(const Program& program, Routine& routine) {
  struct Uses {
    Frontier writes{};
    Frontier all{};
  };
  std::unordered_map<BufferId, Uses> uses;
  std::array<Frontier, stream_count> passed{};  // What each stream has run or waited for.

  for (size_t index = 0; index < routine.calls.size(); ++index) {
    Call& call = routine.calls[index];
    const size_t stream = stream_number(program, call);
    const std::vector<bool>& writes = program.blocks[call.block].writes;
    Frontier needed{};
    needed[compute_number] = passed[compute_number][compute_number];
    for (size_t slot = 0; slot < call.buffers.size(); ++slot) {
      Uses& earlier = uses[call.buffers[slot]];
      advance(needed, writes[slot] ? earlier.all : earlier.writes);
      earlier.all[stream] = index + 1;
      if (writes[slot]) earlier.writes[stream] = index + 1;
    }
    passed[stream][stream] = index + 1;
    for (size_t other = 0; other < stream_count; ++other) {
      if (needed[other] > passed[stream][other]) call.waits.push_back(needed[other] - 1);
    }
    advance(passed[stream], needed);
  }
}

std::vector<size_t> completion_points(const Program& program, const Routine& routine) {
  const std::vector<Call>& calls = routine.calls;
  std::vector<size_t> points(calls.size(), calls.size());
  std::array<std::deque<size_t>, stream_count> running;
  for (size_t index = 0; index < calls.size(); ++index) {
    if (const size_t stream = stream_number(program, calls[index]); stream != compute_number) {
      running[stream].push_back(index);
      continue;
    }
    // Every later call follows a compute call, and so follows whatever that has waited for.
    points[index] = index + 1;
    for (const size_t awaited : calls[index].waits) {
      std::deque<size_t>& queue = running[stream_number(program, calls[awaited])];
      for (; !queue.empty() && queue.front() <= awaited; queue.pop_front()) points[queue.front()] = index;
    }
  }
  return points;
}

}  // namespace lockstep
