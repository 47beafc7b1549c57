#include "compile/program/listing.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "compile/program/allocate.hpp"

namespace lockstep {
namespace {

template <class Items, class Format>
std::string comma_separated(const Items& items, Format format) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + format(item);
  return text;
}

std::string location_text(const Location& location) {
  return fmt::format("s{}+{}", location.slot, location.offset);
}

std::string list_buckets(const Program& program) {
  std::string text;
  for (const Bucket& bucket : program.parameters.buckets()) {
    if (!bucket.is_held) continue;
    text += fmt::format("bucket {}: {} elements, of which this rank updates {} to {}\n", bucket.name,
                        bucket.elements, bucket.owned.begin, bucket.owned.end);
    for (const size_t index : bucket.parameters) {
      const ParameterRecord& record = program.parameters.records()[index];
      text += fmt::format("  {:>12}  {} {}", record.elements.begin, record.name,
                          to_string(record.distribution.logical));
      for (size_t axis = 0; axis < record.gradient_placements.size(); ++axis) {
        text += fmt::format("; {}: {}, gradient {}", program.axes[axis].name,
                            to_string(record.distribution.placements[axis]),
                            to_string(record.gradient_placements[axis]));
      }
      text += '\n';
    }
  }
  return text;
}

std::string list_blocks(const Program& program) {
  std::string text;
  for (size_t index = 0; const Block& block : program.blocks) {
    text += fmt::format("block {} on the {} stream:\n", index++, name_of(block.stream));
    for (const Instruction& instruction : block.instructions)
      text += "  " + describe(program, instruction) + "\n";
  }
  return text;
}

std::string list_calls(const Program& program, const Routine& routine) {
  std::string text;
  for (size_t index = 0; const Call& call : routine.calls) {
    text += fmt::format("  {:>5}  {:<36} block {}({})", index++, program.describe(call), call.block,
                        comma_separated(call.buffers, [](BufferId id) { return fmt::format("b{}", id); }));
    for (const size_t awaited : call.waits) text += fmt::format(" after {}", awaited);
    text += '\n';
  }
  for (const auto& [calls, buffer, offset] : routine.loops) {
    text += fmt::format("  calls {} to {} repeat while b{}+{} is not zero\n", calls.begin, calls.end - 1,
                        buffer, offset);
  }
  return text;
}

}  // namespace

std::string describe_arena(const Program& program) {
  constexpr std::array names{"weights", "gradients", "optimizer", "activations"};
  const auto bytes = peak_bytes_by_content(program);
  std::vector<std::string> parts;
  for (size_t content = 0; content < names.size(); ++content) {
    if (bytes[content] > 0)
      parts.push_back(fmt::format("{} {}", names[content], format_bytes(bytes[content])));
  }
  return fmt::format("{} ({})", format_bytes(program.arena_bytes), comma_separated(parts, std::identity()));
}

std::string describe(const Program& program, const Instruction& instruction) {
  const Signature& signature = program.signatures[instruction.signature];
  const auto typed = [&](Side side) {
    size_t i = 0;
    return comma_separated(instruction.operands.on(side), [&](const Location& location) {
      return fmt::format("{} {}", location_text(location),
                         to_string(signature.operands.on(side)[i++].type()));
    });
  };
  const auto& [inputs, outputs, updates] = instruction.operands;
  std::string text = fmt::format("{}({})", signature.op.describe(), comma_separated(inputs, location_text));
  if (!outputs.empty()) text += " -> " + typed(Side::outputs);
  if (!updates.empty()) text += " updates " + typed(Side::updates);
  return text;
}

std::string to_string(const Program& program) {
  std::string text = fmt::format("arena: {} bytes, {}\n", program.arena_bytes, describe_arena(program));
  for (size_t index = 0; const SubAxis& axis : program.axes) {
    text += fmt::format("axis {}: {}, {} ranks\n", index++, axis.name, axis.size);
  }
  text += "\n" + list_buckets(program) + "\n" + list_blocks(program);
  for (const auto& [name, routine] : program.routines) {
    text += fmt::format("\nroutine {}:\n{}", name, list_calls(program, routine));
  }
  text += "\nbuffers (offset, bytes):\n";
  for (size_t id = 0; const Buffer& buffer : program.buffers) {
    text += fmt::format("  b{:<5} {:>14} {:>13}  {}{}\n", id++, buffer.offset, buffer.bytes, buffer.name,
                        buffer.resident ? ", resident" : "");
  }
  return text;
}

}  // namespace lockstep
