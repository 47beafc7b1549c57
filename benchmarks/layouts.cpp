// Measurements of tensor, context, expert and pipeline parallelism, in alternating rounds.
//
//   layouts_benchmark [ROUNDS [TEXT]]   those whose names hold TEXT

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "timed_step.hpp"
#include "train/profile.hpp"

namespace lockstep {
namespace {

using Sets = std::vector<std::string>;
/// The figures of one round, each a share of 1.
using Figures = std::vector<std::pair<std::string_view, double>>;

std::string config_of(std::string_view family, int layers, int hidden, int ffn, int vocab,
                      std::string_view more = "") {
  return fmt::format(
      R"({{"model_type": "{}", "num_hidden_layers": {}, "hidden_size": {}, "intermediate_size": {},
      "vocab_size": {}, "num_attention_heads": 8, "num_key_value_heads": 4{}}})",
      family, layers, hidden, ffn, vocab, more);
}

std::string small() { return config_of("llama", 8, 512, 1408, 8192); }

/// What a step's span has beyond that which its own block times imply if transfers are free. It is blind to
/// the machine's drift between steps.
double lost_s(const TimedStep& step) {
  return step.span_s - simulate(step.schedule, step.stage_costs).step_time;
}

/// The link is slowed until sending `bytes`, or else all that a rank sends, takes a quarter as long as its
/// compute. Whatever time that loses counts against those bytes.
struct SlowedDown {
  explicit SlowedDown(const Experiment& experiment, std::optional<double> bytes = {})
      : fast(time_step(experiment)),
        traffic_s(fast.busy_s / 4),
        slow(time_step(experiment, bytes.value_or(fast.sent_bytes) / traffic_s)) {}

  Figures hidden(double unavoidable_s) const {
    const double exposed_s = lost_s(slow) - lost_s(fast);
    return {{"can be hidden", 1 - unavoidable_s / traffic_s},
            {"of that, hidden", (traffic_s - exposed_s) / (traffic_s - unavoidable_s)}};
  }

  TimedStep fast;
  double traffic_s;
  TimedStep slow;
};

/// Two ranks' transfers are all of one size, and in bf16 some take longer than the products beside them.
Figures rows_of_two_ranks() {
  const SlowedDown link(
      {small(), {"data.seq_len=1024", "train.global_batch=2", "parallel.tp=2", "parallel.sp=true"}});
  const double each_s = link.traffic_s / static_cast<double>(link.slow.beside_s.size());
  double unavoidable_s = 0;
  for (const double beside_s : link.slow.beside_s) unavoidable_s += std::max(0.0, each_s - beside_s);
  return link.hidden(unavoidable_s);
}

/// What the transfers add to the schedule's critical path cannot be hidden.
Figures pipeline_sends(std::string_view schedule, bool paced) {
  constexpr int micro_batches = 16;
  const SlowedDown link(
      {paced ? config_of("llama", 4, 128, 352, 64) : small(),
       {fmt::format("data.seq_len={}", paced ? 64 : 256), fmt::format("train.global_batch={}", micro_batches),
        "parallel.pp=2", fmt::format("parallel.schedule={}", schedule)},
       paced});
  const auto step_s = [&](double transfer_s) {
    return simulate(link.slow.schedule, link.slow.stage_costs, transfer_s).step_time;
  };
  return link.hidden(step_s(link.traffic_s / micro_batches) - step_s(0));
}

/// Every token takes both of two experts, so the load is even. Only the traffic of a pair has other work
/// beside it; under a schedule without pairs all of it is counted, to show that the measure can read zero.
Figures expert_traffic(std::string_view schedule) {
  constexpr int layers = 16;
  constexpr int width = 64;
  constexpr int seq = 128;
  constexpr int micro_batches = 16;
  constexpr double bytes = 4.0 * seq * width * sizeof(float) * micro_batches * layers / 2;
  const SlowedDown link(
      {config_of("mixtral", layers, width, width, width, R"(, "num_local_experts": 2)"),
       {fmt::format("data.seq_len={}", seq), fmt::format("train.global_batch={}", 2 * micro_batches),
        "train.precision=fp32", "parallel.dp=2", "parallel.ep=2", "parallel.pp=2",
        fmt::format("parallel.schedule={}", schedule)},
       true},
      bytes);
  const auto pairs =
      static_cast<double>(std::ranges::count(link.fast.schedule.actions[0], true, &Action::paired));
  return link.hidden(pairs > 0 ? (1 - pairs / micro_batches) * link.traffic_s : 0);
}

Figures pipeline_idle() {
  Figures figures;
  for (const auto& [schedule, measured, implied] : {std::array{"1f1b", "1f1b", "1f1b by its block times"},
                                                    {"zb-h1", "zb-h1", "zb-h1 by its block times"}}) {
    const TimedStep step = time_step({small(),
                                      {"data.seq_len=1024", "train.global_batch=4", "parallel.pp=2",
                                       fmt::format("parallel.schedule={}", schedule)}});
    const Timeline timeline = simulate(step.schedule, step.stage_costs);
    figures.insert(figures.end(), {{measured, step.idle_s() / step.span_s},
                                   {implied, timeline.idle() / timeline.step_time}});
  }
  return figures;
}

/// Two experts of half the width have the dense layer's active parameters.
Figures experts_speed(int global_batch, int micro_batch) {
  const Sets sets{"data.seq_len=1024", fmt::format("train.global_batch={}", global_batch),
                  fmt::format("train.micro_batch={}", micro_batch)};
  return {{"of the dense speed", time_step({small(), sets}).whole_s /
                                     time_step({config_of("mixtral", 8, 512, 704, 8192), sets}).whole_s}};
}

std::vector<std::pair<std::string_view, std::function<Figures()>>> measurements() {
  const auto overlap = [](std::string config, Sets sets, bool paced) {
    return [experiment = Experiment{std::move(config), std::move(sets), paced}] {
      return SlowedDown(experiment).hidden(0);
    };
  };
  return {{"ring attention, cp 2",
           overlap(config_of("llama", 4, 256, 256, 256),
                   {"data.seq_len=4096", "train.global_batch=4", "parallel.cp=2"}, false)},
          {"ring attention, cp 4, paced",
           overlap(config_of("llama", 4, 64, 64, 64),
                   {"data.seq_len=1024", "train.global_batch=4", "parallel.cp=4"}, true)},
          {"sequence parallelism, tp 2, on real cores", rows_of_two_ranks},
          {"sequence parallelism, tp 2, paced",
           overlap(config_of("llama", 8, 256, 704, 256),
                   {"data.seq_len=128", "train.global_batch=1", "parallel.tp=2", "parallel.sp=true"}, true)},
          {"sequence parallelism, tp 4, paced",
           overlap(config_of("llama", 8, 256, 704, 256),
                   {"data.seq_len=256", "train.global_batch=1", "parallel.tp=4", "parallel.sp=true"}, true)},
          {"control: tp 2 alone, paced",
           overlap(config_of("llama", 4, 256, 704, 256),
                   {"data.seq_len=128", "train.global_batch=1", "parallel.tp=2"}, true)},
          {"pipeline sends, gpipe", [] { return pipeline_sends("gpipe", false); }},
          {"pipeline sends, gpipe, paced", [] { return pipeline_sends("gpipe", true); }},
          {"pipeline sends, zb-h2, paced", [] { return pipeline_sends("zb-h2", true); }},
          {"expert traffic, dualpipe, paced", [] { return expert_traffic("dualpipe"); }},
          {"control: expert traffic, 1f1b, paced", [] { return expert_traffic("1f1b"); }},
          {"idle share, pp 2", pipeline_idle},
          {"8 experts, 2 x 1024 tokens a step", [] { return experts_speed(2, 1); }},
          {"8 experts, 8 x 1024 tokens a step", [] { return experts_speed(8, 2); }}};
}

void report(std::string_view name, const std::function<Figures()>& measure, int rounds) {
  std::vector<Figures> all(static_cast<size_t>(rounds));
  std::ranges::generate(all, measure);
  fmt::print("{}\n", name);
  for (size_t figure = 0; figure < all.front().size(); ++figure) {
    std::vector<double> percents(all.size());
    std::ranges::transform(all, percents.begin(),
                           [&](const Figures& round) { return 100 * round[figure].second; });
    fmt::print("  {:<28}{:5.1f}% ({:.1f} to {:.1f})\n", all.front()[figure].first, median(percents),
               std::ranges::min(percents), std::ranges::max(percents));
  }
  std::fflush(stdout);
}

}  // namespace
}  // namespace lockstep

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): it has no input to refuse.
  const std::vector<std::string> arguments(words + 1, words + count);
  for (const auto& [name, measure] : lockstep::measurements()) {
    if (arguments.size() < 2 || name.find(arguments[1]) != std::string_view::npos) {
      lockstep::report(name, measure, arguments.empty() ? 5 : std::max(1, std::stoi(arguments[0])));
    }
  }
}
