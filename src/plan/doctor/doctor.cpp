#include "plan/doctor/doctor.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "backends/collectives/benchmark.hpp"
#include "backends/cpu/product_rate.hpp"
#include "plan/doctor/fit.hpp"
#include "train/profile.hpp"
#include "train/rank/loading.hpp"
#include "train/rank/stepper.hpp"

namespace lockstep::plan {
namespace {

struct Specimen {
  std::string_view config;
  int64_t batch;
  int64_t seq_len;
};

/// Between them they have small and large products, short and long attention, and dropout.
constexpr std::array timed_specimens{
    Specimen{R"({"model_type": "llama", "num_hidden_layers": 3, "hidden_size": 128, "num_attention_heads": 4,
                 "intermediate_size": 384, "vocab_size": 512})",
             8, 64},
    Specimen{R"({"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 384, "num_attention_heads": 6,
                 "num_key_value_heads": 2, "intermediate_size": 1024, "vocab_size": 4096})",
             1, 1024},
    Specimen{R"({"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 1024, "num_attention_heads": 8,
                 "intermediate_size": 2816, "vocab_size": 8192})",
             2, 256},
    Specimen{R"({"model_type": "gpt2", "n_layer": 2, "n_embd": 256, "n_head": 4, "vocab_size": 2048})", 2,
             256}};

/// Between them they use nearly every kernel.
constexpr std::array checked_specimens{
    Specimen{R"({"model_type": "mixtral", "num_hidden_layers": 1, "hidden_size": 48, "num_attention_heads": 4,
                 "num_key_value_heads": 2, "intermediate_size": 40, "vocab_size": 101, "num_local_experts": 3,
                 "num_experts_per_tok": 3, "initializer_range": 0.1})",
             2, 37},
    Specimen{R"({"model_type": "gpt2", "n_layer": 1, "n_embd": 48, "n_head": 3, "vocab_size": 101,
                 "initializer_range": 0.1})",
             2, 37}};

Settings settings_for(const Specimen& specimen, DType dtype) {
  Settings settings;
  settings.train.device = TrainSettings::Device::cpu;
  settings.data.seq_len = specimen.seq_len;
  settings.train.global_batch = settings.train.micro_batch = specimen.batch;
  settings.train.precision =
      dtype == DType::bf16 ? TrainSettings::Precision::bf16 : TrainSettings::Precision::fp32;
  return settings;
}

StepResult first_step(const Model& model, Settings settings, TrainSettings::Device device) {
  settings.train.device = device;
  const Launcher threads;
  const Platform platform = choose_platform(settings, threads);
  const Job job = training_job(settings, model, platform);
  StepResult result;
  threads.run(1, [&](Transport& transport) {
    Rank rank(job, platform, transport);
    Stepper stepper(rank, settings);
    load_weights(rank, nullptr);
    stepper.prepare_step(1, settings.optimizer.lr, RandomSamples{model.vocab_size}, 0);
    rank.executor().run(train_routine);
    result = stepper.step_result();
  });
  return result;
}

/// The time between kernels is shared out among them.
void add_timed_kernels(std::vector<TimedKernel>& timed, const Specimen& specimen, DType dtype, int rounds) {
  const Settings settings = settings_for(specimen, dtype);
  const Launcher threads;
  const StepProfile profile =
      profile_steps(settings, read_model(specimen.config, "doctor"), choose_platform(settings, threads),
                    threads, rounds, ProductRate::skip);
  const double step_s = median(profile.step_s);
  double between_s = step_s;
  double launches = 0;
  for (const KernelProfile& kernel : profile.kernels) {
    between_s -= kernel.step_s;
    launches += static_cast<double>(kernel.launches);
  }
  for (const KernelProfile& kernel : profile.kernels) {
    const auto count = static_cast<double>(kernel.launches);
    const double seconds = std::max(1e-8, kernel.step_s / count + std::max(0.0, between_s) / launches);
    timed.push_back({work_of(kernel.signature), seconds, seconds * count / step_s});
  }
}

}  // namespace

std::vector<KernelCheck> check_kernels() {
  std::vector<KernelCheck> checks;
  for (const Specimen& specimen : checked_specimens) {
    const Model model = read_model(specimen.config, "doctor");
    for (const DType dtype : {DType::fp32, DType::bf16}) {
      const StepResult fast = first_step(model, settings_for(specimen, dtype), TrainSettings::Device::cpu);
      const StepResult plain =
          first_step(model, settings_for(specimen, dtype), TrainSettings::Device::reference);
      const double difference = std::hypot(fast.loss / plain.loss - 1, fast.grad_norm / plain.grad_norm - 1);
      checks.push_back({model.type, dtype, difference, dtype == DType::bf16 ? 1e-2 : 1e-5});
    }
  }
  return checks;
}

void measure_kernels(Accelerator& machine, int rounds, Log& log) {
  for (const auto& [dtype, rates] : {std::pair{DType::fp32, &machine.fp32}, {DType::bf16, &machine.bf16}}) {
    log.note(fmt::format("timing steps in {}", name_of(dtype)));
    std::vector<TimedKernel> timed;
    std::vector<double> peaks;
    for (const Specimen& specimen : timed_specimens) {
      add_timed_kernels(timed, specimen, dtype, rounds);
      peaks.push_back(cpu::peak_flops(dtype, static_cast<int>(machine.cores)));
    }
    rates->peak_flops = median(peaks);
    *rates = fit_rates(timed, *rates, machine.memory_bytes_per_s);
  }
  // The bandwidth is what the plain passes have reached.
  const double reached = machine.fp32.streams;
  machine.memory_bytes_per_s *= reached;
  for (double* share : {&machine.fp32.rows, &machine.fp32.streams, &machine.bf16.rows, &machine.bf16.streams})
    *share = std::min(*share / reached, 10.0);
}

void measure_links(Accelerator& machine, const Launcher& launcher) {
  constexpr int64_t few_bytes = 1 << 10;
  constexpr int64_t many_bytes = 8 << 20;
  launcher.run(launcher.fixed_ranks().value_or(2), [&](Transport& transport) {
    const auto all_reduce_s = [&](int64_t bytes) {
      return collectives::measure(transport, {collectives::Operation::all_reduce, bytes, {}, {}}).seconds;
    };
    const double few_s = all_reduce_s(few_bytes);
    const double many_s = all_reduce_s(many_bytes);
    if (transport.rank() != 0 || transport.ranks() == 1) return;
    std::set<int64_t> hosts;
    for (int64_t rank = 0; rank < transport.ranks(); ++rank) hosts.insert(transport.node_of(rank));
    // Over several hosts, each rank takes its part of a host's sum across the network.
    const auto ranks = static_cast<double>(transport.ranks());
    const double ways = hosts.size() > 1 ? static_cast<double>(hosts.size()) : ranks;
    const double sent_bytes = 2 * many_bytes * (ways - 1) / ranks;
    LinkRates& measured = hosts.size() > 1 ? machine.network : machine.link;
    measured = {sent_bytes / std::max(many_s - few_s, many_s / 2), 1, few_s / (2 * (ways - 1))};
    machine.transfer_start_s = 0;
  });
}

}  // namespace lockstep::plan
