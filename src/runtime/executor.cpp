#include "runtime/executor.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace lockstep {
namespace {

Kernel prepare_collective(const ops::Reshard& op, const Signature& signature, Communicator& group) {
  const bool in_place = !signature.operands.updates.empty();
  const TensorType whole = signature.operands.on(op.whole_side(in_place))[0].type();
  std::vector<int64_t> bounds{0};
  for (int64_t member = 0; member < group.members(); ++member) {
    bounds.push_back(part_of({0, whole.shape.elements()}, group.members(), member).end *
                     size_of(whole.dtype));
  }
  const int64_t own = bounds[static_cast<size_t>(group.member())];
  constexpr Placement flat = Placement::split(Dim::element);

  if (op.collective() == "all_reduce" && in_place) {
    return [&group, dtype = whole.dtype, bytes = static_cast<size_t>(whole.bytes())](const Arguments& at) {
      group.all_reduce(dtype, {at.updates[0], bytes});
    };
  }
  if (op.collective() == "reduce_scatter" && op.to == flat && in_place) {
    return [&group, dtype = whole.dtype, bounds, own](const Arguments& at) {
      group.reduce_scatter(dtype, at.updates[0], bounds,
                           at.outputs.empty() ? at.updates[0] + own : at.outputs[0]);
    };
  }
  LOCKSTEP_CHECK(op.collective() == "all_gather" && op.from == flat, "no transport runs {}", op.attributes());
  if (in_place) {
    return [&group, bounds, own](const Arguments& at) {
      group.all_gather(at.updates[0] + own, at.updates[0], bounds);
    };
  }
  return [&group, bounds](const Arguments& at) { group.all_gather(at.inputs[0], at.outputs[0], bounds); };
}

/// A routine's events are one for each call, then two for each instruction.
size_t start_event(const Routine& routine, size_t instruction) {
  return routine.calls.size() + 2 * instruction;
}

size_t events_needed(const Program& program, Executor::Clock clock) {
  size_t most = 0;
  for (const auto& [name, routine] : program.routines) {
    size_t instructions = 0;
    for (const Call& call : routine.calls) instructions += program.blocks[call.block].instructions.size();
    most = std::max(most, start_event(routine, clock == Executor::Clock::available ? instructions : 0));
  }
  return most;
}

}  // namespace

Executor::Executor(const Program& program, Device& device, Transport& transport, Clock clock)
    : program_(program),
      device_(device),
      transport_(transport),
      clock_(clock),
      arena_(device.reserve(program.arena_bytes, events_needed(program, clock))) {
  for (const SubAxis& axis : program.axes) {
    communicators_.push_back(transport.open(program.mesh.group(transport.rank(), axis)));
  }
  for (const Signature& signature : program.signatures) kernels_.push_back(prepare(signature));
  for (const auto& [name, routine] : program.routines) routines_.emplace(name, bind(routine));
  run(setup_routine);
}

Kernel Executor::prepare(const Signature& signature) {
  const auto* reshard = signature.op.as<ops::Reshard>();
  return reshard ? prepare_collective(*reshard, signature, *communicators_[reshard->axis])
                 : device_.prepare(signature);
}

Executor::BoundRoutine Executor::bind(const Routine& routine) const {
  BoundRoutine result{.routine = &routine, .awaited = std::vector<bool>(routine.calls.size())};
  size_t operands = 0;
  for (const Call& call : routine.calls) {
    for (const size_t awaited : call.waits) result.awaited[awaited] = true;
    for (const Instruction& instruction : program_.blocks[call.block].instructions) {
      instruction.operands.for_each([&](const Location&, Side) { ++operands; });
    }
  }
  result.addresses.reserve(operands);  // The arguments point into it.
  for (const Call& call : routine.calls) {
    const auto resolve = [&](const Location& at) { return address(call.buffers[at.slot], at.offset, 0); };
    const auto resolve_all = [&](const std::vector<Location>& locations) {
      for (const Location& location : locations) result.addresses.push_back(resolve(location));
      return std::span<std::byte* const>(result.addresses).last(locations.size());
    };
    for (const Instruction& instruction : program_.blocks[call.block].instructions) {
      const auto& [inputs, outputs, updates] = instruction.operands;
      result.arguments.push_back({resolve_all(inputs), resolve_all(outputs), resolve_all(updates),
                                  instruction.workspace ? resolve(*instruction.workspace) : nullptr});
    }
  }
  return result;
}

const Executor::BoundRoutine& Executor::bound(std::string_view routine) const {
  const auto found = routines_.find(routine);
  LOCKSTEP_CHECK(found != routines_.end(), "the program has no routine {}", routine);
  return found->second;
}

void Executor::issue(const BoundRoutine& routine, bool timed) {
  size_t issued = 0;
  for (size_t index = 0; const Call& call : routine.routine->calls) {
    const Block& block = program_.blocks[call.block];
    for (const size_t awaited : call.waits) device_.wait(block.stream, awaited);
    for (const Instruction& instruction : block.instructions) {
      if (timed) device_.record(block.stream, start_event(*routine.routine, issued));
      device_.launch(block.stream, kernels_[instruction.signature], routine.arguments[issued]);
      if (timed) device_.record(block.stream, start_event(*routine.routine, issued) + 1);
      ++issued;
    }
    if (routine.awaited[index]) device_.record(block.stream, index);
    ++index;
  }
}

void Executor::issue_and_wait(const BoundRoutine& routine, bool timed) {
  try {
    issue(routine, timed);
  } catch (...) {
    // Another stream may be inside a collective, using kernels and memory that are about to be destroyed.
    transport_.abort();
    try {
      device_.synchronize();
    } catch (const PeerFailure&) {  // NOLINT(bugprone-empty-catch): it is only the echo of the abort.
    }
    throw;
  }
  device_.synchronize();
}

void Executor::run(std::string_view routine) { issue_and_wait(bound(routine), false); }

std::vector<Timing> Executor::run_timed(std::string_view routine) {
  LOCKSTEP_CHECK(clock_ == Clock::available, "this executor has no events for timing");
  const Routine& calls = program_.routine(routine);
  issue_and_wait(bound(routine), true);
  std::vector<Timing> timings;
  for (const Call& call : calls.calls) {
    for (const Instruction& instruction : program_.blocks[call.block].instructions) {
      const size_t start = start_event(calls, timings.size());
      timings.push_back({&call, &instruction, device_.time_of(start), device_.time_of(start + 1)});
    }
  }
  return timings;
}

std::byte* Executor::address(BufferId buffer, int64_t offset, size_t bytes) const {
  const Buffer& found = program_.buffers[buffer];
  LOCKSTEP_CHECK(offset >= 0 && offset + static_cast<int64_t>(bytes) <= found.bytes,
                 "{} bytes at {} do not fit in {}", bytes, offset, found.name);
  return arena_ + found.offset + offset;
}

BufferId Executor::port_buffer(std::string_view routine, std::string_view port, int64_t micro_batch) const {
  const auto& ports = program_.routine(routine).ports;
  const auto found = ports.find(port);
  LOCKSTEP_CHECK(found != ports.end(), "{} has no port {}", routine, port);
  return found->second.at(static_cast<size_t>(micro_batch));
}

void Executor::upload(std::span<const std::byte> host, BufferId buffer, int64_t offset) {
  device_.upload(host, address(buffer, offset, host.size()));
}

void Executor::download(BufferId buffer, std::span<std::byte> host, int64_t offset) {
  device_.download(address(buffer, offset, host.size()), host);
}

}  // namespace lockstep
