#include "train/guard/trail.hpp"

#include <fmt/format.h>
#include <algorithm>

namespace lockstep {
namespace {

/// Which of the digester's digests holds what.
enum Digested : uint8_t { inputs_read, outputs_written, updates_found, updates_left };

bool is_of_first_micro_batch(const Call& call) { return call.passage && call.micro_batch == 0; }

/// The inputs of a grouped product are its experts, perhaps its weight, and then rows of which some may hold
/// garbage.
bool may_have_unused_rows(const Op& op, size_t input) {
  if (op.as<ops::GroupedWeightGrad>()) return input >= 1;
  return (op.as<ops::GroupedLinear>() != nullptr || op.as<ops::GroupedInputGrad>() != nullptr) && input >= 2;
}

}  // namespace

std::optional<Divergence> first_divergence(const Trail& one, const Trail& other) {
  const size_t common = std::min(one.size(), other.size());
  for (size_t i = 0; i < common; ++i) {
    const bool are_comparable = one[i].updates_before == other[i].updates_before ||
                                (one[i].has_own_sums != 0 && other[i].has_own_sums != 0);
    const bool sums_differ = are_comparable && (one[i].updates_before != other[i].updates_before ||
                                                one[i].updates_after != other[i].updates_after);
    if (one[i].outputs != other[i].outputs || sums_differ)
      return Divergence{i, one[i].inputs == other[i].inputs};
  }
  // The rounds of experts can come to differ through counts from another rank.
  return one.size() == other.size() ? std::nullopt : std::optional(Divergence{common - 1, false});
}

TrailRecorder::TrailRecorder(Rank& rank, Digester& digester)
    : rank_(rank), digester_(digester), kernels_(rank.program().signatures.size()) {}

void TrailRecorder::start() {
  trail_.clear();
  places_.clear();
  is_shared_.assign(rank_.program().buffers.size(), false);
  rank_.executor().observe(this);
}

const Trail& TrailRecorder::stop() {
  rank_.executor().observe(nullptr);
  return trail_;
}

std::string TrailRecorder::describe(size_t instruction) const {
  const Program& program = rank_.program();
  const auto [call, found] = places_.at(instruction);
  return fmt::format("{} in {}", program.signatures[found->signature].label(), program.labels[call->label]);
}

const Operands<size_t>& TrailRecorder::kernels_for(size_t signature) {
  std::optional<Operands<size_t>>& known = kernels_[signature];
  if (known) return *known;
  const auto& [op, operands] = rank_.program().signatures[signature];
  Operands<size_t> kernels;
  for (const TensorLayout& input : operands.inputs) {
    const bool masked = may_have_unused_rows(op, kernels.inputs.size());
    kernels.inputs.push_back(digester_.prepare(input, masked ? operands.inputs.data() : nullptr));
  }
  for (const TensorLayout& output : operands.outputs) kernels.outputs.push_back(digester_.prepare(output));
  for (const TensorLayout& update : operands.updates) kernels.updates.push_back(digester_.prepare(update));
  return known.emplace(std::move(kernels));
}

void TrailRecorder::before(const Call& call, const Instruction& instruction, const Arguments& arguments) {
  if (!is_of_first_micro_batch(call)) return;
  const Op& op = rank_.program().signatures[instruction.signature].op;
  const Operands<size_t>& kernels = kernels_for(instruction.signature);
  for (size_t i = 0; i < arguments.inputs.size(); ++i) {
    digester_.add(inputs_read, kernels.inputs[i], arguments.inputs[i],
                  may_have_unused_rows(op, i) ? arguments.inputs[0] : nullptr);
  }
  if (op.as<ops::Clear>()) return;  // What it finds is garbage.
  for (size_t i = 0; i < arguments.updates.size(); ++i)
    digester_.add(updates_found, kernels.updates[i], arguments.updates[i]);
}

void TrailRecorder::after(const Call& call, const Instruction& instruction, const Arguments& arguments) {
  const std::vector<Location>& updates = instruction.operands.updates;
  if (!is_of_first_micro_batch(call)) {
    if (!call.passage) return;
    for (const Location& update : updates) is_shared_[call.buffers[update.slot]] = true;
    return;
  }
  const bool has_own_sums = std::ranges::all_of(updates, [&](const Location& update) {
    const BufferId buffer = call.buffers[update.slot];
    return !is_shared_[buffer] && rank_.program().buffers[buffer].content != Content::activations;
  });
  const Operands<size_t>& kernels = kernels_for(instruction.signature);
  for (size_t i = 0; i < arguments.outputs.size(); ++i)
    digester_.add(outputs_written, kernels.outputs[i], arguments.outputs[i]);
  for (size_t i = 0; i < arguments.updates.size(); ++i)
    digester_.add(updates_left, kernels.updates[i], arguments.updates[i]);
  const Digester::Digests digests = digester_.take();
  trail_.push_back({digests[inputs_read], digests[outputs_written], digests[updates_found],
                    digests[updates_left], has_own_sums ? 1U : 0U});
  places_.emplace_back(&call, &instruction);
}

}  // namespace lockstep
