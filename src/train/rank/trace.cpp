#include "train/rank/trace.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.hpp"
#include "runtime/messages.hpp"

namespace lockstep {
namespace {

/// The rank's events, each after a comma.
std::string events_of(const Rank& rank, std::span<const Timing> timings, double zero_s) {
  const Program& program = rank.program();
  std::string text;
  const auto add = [&](Json event, Stream stream) {
    event.update({{"pid", rank.index()}, {"tid", static_cast<int>(stream) + 1}});
    text += ",\n" + event.dump();
  };
  // Whole microseconds, so that rounding cannot push a slice out of the one around it.
  const auto slice = [&](std::string_view name, std::string_view category, double start_s, double end_s) {
    const int64_t start = std::llround((start_s - zero_s) * 1e6);
    return Json{{"ph", "X"},
                {"name", name},
                {"cat", category},
                {"ts", start},
                {"dur", std::llround((end_s - zero_s) * 1e6) - start}};
  };

  add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", fmt::format("rank {}", rank.index())}}}},
      Stream::compute);
  std::set<Stream> named;
  while (!timings.empty()) {
    const Call& call = *timings.front().call;
    const Block& block = program.blocks[call.block];
    if (named.insert(block.stream).second)
      add({{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", name_of(block.stream)}}}}, block.stream);
    const std::span<const Timing> own = timings.first(block.instructions.size());
    timings = timings.subspan(own.size());
    add(slice(program.describe(call), "call", own.front().start_s, own.back().end_s), block.stream);
    for (const Timing& timing : own) {
      const Signature& signature = program.signatures[timing.instruction->signature];
      Json event = slice(signature.label(), "instruction", timing.start_s, timing.end_s);
      event["args"] = {{"flops", signature.cost().flops}, {"bytes", signature.cost().bytes}};
      add(std::move(event), block.stream);
    }
  }
  return text;
}

}  // namespace

void write_trace(Rank& rank, std::span<const Timing> timings, double zero_s, const FencedFolder& run,
                 int64_t step) {
  const std::string events = events_of(rank, timings, zero_s);
  if (!rank.leads()) {
    send_text(rank.everyone(), events, 0);
    return;
  }
  const Path name = fmt::format("traces/step-{:08}.json", step);
  run.make_folder(name.parent_path());
  const std::unique_ptr<Disk::File> out = run.disk().create(run.staged(name));
  out->write_text("{\"traceEvents\": [");
  out->write_text(std::string_view(events).substr(1));
  for (int64_t other = 1; other < rank.count(); ++other)
    out->write_text(receive_text(rank.everyone(), other));
  out->write_text("\n]}\n");
  run.publish(name);
}

}  // namespace lockstep
