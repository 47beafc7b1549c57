#include "plan/doctor/cards.hpp"

#include <fmt/format.h>

#include <set>

#include "backends/collectives/benchmark.hpp"
#include "backends/gpu/workspace.hpp"
#include "backends/local/local.hpp"
#include "backends/trials/cases.hpp"
#include "backends/trials/rates.hpp"
#include "backends/trials/rig.hpp"

namespace lockstep::plan {
namespace {

void run_table_on(Device& fresh, Effort effort, CardFindings& findings) {
  const trials::Rig rig(fresh, gpu::workspace_bytes);
  std::set<std::string_view> tried;
  for (const trials::Case& each : trials::all_cases()) {
    if (effort == Effort::quick && !tried.insert(each.make(DType::fp32).op.name()).second) continue;
    for (const auto& [name, trial] : trials::variants_of(each)) {
      ++findings.trials;
      if (const std::string fault = rig.fault_in(trial, trials::Arithmetic::gpu); !fault.empty())
        findings.faults.push_back(fmt::format("{} ({}): {}", each.name, name, fault));
    }
  }
}

void measure_card(const gpu::BackEnd& back_end, Effort effort, CardFindings& findings) {
  const bool is_quick = effort == Effort::quick;
  const auto rate_of = [&](DType dtype, int64_t side) {
    return trials::product_rate(std::array{cpu::Product{side, side, side}}, dtype,
                                *back_end.open_device(findings.card), gpu::workspace_bytes);
  };
  findings.bf16_flops = rate_of(DType::bf16, is_quick ? 32 : 8192);
  findings.fp32_flops = rate_of(DType::fp32, is_quick ? 32 : 4096);
  // Several times any card's cache.
  findings.memory_bytes_per_s = trials::memory_rate(
      is_quick ? 1 << 14 : 512 << 20, *back_end.open_device(findings.card), gpu::workspace_bytes);
}

LinkRate measure_link(Device& fresh, Transport& hosts, Effort effort) {
  constexpr int64_t few_bytes = 1 << 10;
  const int64_t many_bytes = effort == Effort::quick ? 1 << 16 : 256 << 20;
  collectives::DeviceTrials on_cards(fresh, hosts, many_bytes);
  const double latency_s = on_cards.measure(collectives::Operation::all_reduce, few_bytes).seconds;
  return {on_cards.measure(collectives::Operation::all_reduce, many_bytes).bus_bandwidth, latency_s};
}

}  // namespace

bool GpuFindings::passes() const {
  return std::ranges::all_of(cards, [](const CardFindings& each) { return each.faults.empty(); });
}

GpuFindings examine_gpus(Effort effort, Log& log) {
  const gpu::BackEnd& back_end = gpu::load_back_end();
  GpuFindings findings;
  for (const gpu::Card& card : back_end.cards()) findings.cards.push_back({card});
  findings.versions = back_end.versions();

  log.note("comparing each GPU's kernels with the reference");
  const int64_t count = std::ssize(findings.cards);
  run_local_ranks(count, [&](Transport& hosts) {
    CardFindings& own = findings.cards[static_cast<size_t>(hosts.rank())];
    run_table_on(*back_end.open_device(own.card), effort, own);
    if (own.faults.empty()) measure_card(back_end, effort, own);
  });
  if (count == 1 || !findings.passes()) return findings;
  run_local_ranks(count, [&](Transport& hosts) {
    const gpu::Card& card = findings.cards[static_cast<size_t>(hosts.rank())].card;
    const LinkRate link = measure_link(*back_end.open_device(card), hosts, effort);
    if (hosts.rank() == 0) findings.link = link;
  });
  return findings;
}

}  // namespace lockstep::plan
