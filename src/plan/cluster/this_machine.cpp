#include "plan/cluster/this_machine.hpp"

#include <fmt/format.h>

#include <cmath>

#include "backends/cpu/cpu.hpp"
#include "base/error.hpp"
#include "data/cache/cache_folder.hpp"
#include "runtime/watch/roster.hpp"
#include "train/platform/machine.hpp"

namespace lockstep::plan {

Path machine_file() {
  // Hosts may share the cache folder.
  const Path cache = usual_cache_folder();
  return cache.empty() ? cache : cache / "machines" / fmt::format("{}.toml", name_of_this_host());
}

std::optional<Accelerator> read_machine_file(const Path& file) try {
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) return std::nullopt;
  return open_accelerator({file, file});
} catch (const InputError& error) {
  refuse("{} Or delete the file, and run lockstep doctor.", error.what());
}

Accelerator typical_machine(int cores) {
  Accelerator machine = usual_constants();
  machine.name = "this machine";
  machine.description = cpu::describe();
  machine.cores = machine.per_node = cores;
  machine.memory_bytes = static_cast<double>(available_memory_bytes());
  machine.reserved_bytes = 64 << 20;
  machine.memory_bytes_per_s = 40e9 * std::sqrt(cores);
  machine.fp32.peak_flops = 0.12e12 * cores;
  machine.fp32.integer_ops = machine.fp32.peak_flops / 2;
  machine.fp32.draw_ops = 25;
  machine.fp32.products = 0.9;
  machine.fp32.product_half_side = 50;
  machine.fp32.attention = 0.7;
  machine.fp32.attention_half_keys = 100;
  machine.fp32.rows = machine.fp32.streams = 1;
  machine.bf16 = machine.fp32;
  machine.bf16.peak_flops *= cpu::has_bf16_instructions() ? 3 : 1;
  machine.spread = machine.failures_per_year = 0;
  machine.overlap_cost = 1;
  machine.link = {5e9, 1, 20e-6};
  machine.network = {10e9 / 8, 0.9, 50e-6};
  return machine;
}

Accelerator this_machine(int cores) {
  Accelerator typical = typical_machine(cores);
  const std::optional<Accelerator> measured = read_machine_file(machine_file());
  if (!measured || measured->description != typical.description || !measured->is_processor()) return typical;
  Accelerator machine = *measured;
  const double scale = typical.cores / machine.cores;
  for (double* rate : {&machine.bf16.peak_flops, &machine.fp32.peak_flops, &machine.bf16.integer_ops,
                       &machine.fp32.integer_ops, &machine.memory_bytes_per_s})
    *rate *= scale;
  machine.name = typical.name;
  machine.cores = machine.per_node = cores;
  machine.memory_bytes = typical.memory_bytes;
  return machine;
}

}  // namespace lockstep::plan
