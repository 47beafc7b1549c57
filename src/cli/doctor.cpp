#include "cli/doctor.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "cli/doctor_gpus.hpp"
#include "plan/cluster/this_machine.hpp"
#include "plan/doctor/doctor.hpp"
#include "train/platform/machine.hpp"

namespace lockstep::cli {
namespace {

Json findings_json(const plan::Accelerator& machine, std::span<const plan::KernelCheck> checks,
                   const Path& file) {
  const auto link_json = [](const plan::LinkRates& link) {
    return Json{{"bytes_per_s", link.bytes_per_s * link.efficiency}, {"latency_s", link.latency_s}};
  };
  Json json{{"devices",
             {{{"name", "cpu"},
               {"description", machine.description},
               {"cores", static_cast<int64_t>(machine.cores)},
               {"memory_bytes", static_cast<int64_t>(machine.memory_bytes)}}}},
            {"kernels", Json::array()},
            {"peak_flops", {{"fp32", machine.fp32.peak_flops}, {"bf16", machine.bf16.peak_flops}}},
            {"memory_bytes_per_s", machine.memory_bytes_per_s},
            {"link", link_json(machine.link)},
            {"network", link_json(machine.network)},
            {"file", file.string()}};
  for (const plan::KernelCheck& check : checks) {
    json["kernels"].push_back({{"model_type", check.model_type},
                               {"precision", name_of(check.dtype)},
                               {"difference", check.difference},
                               {"ok", check.passes()}});
  }
  return json;
}

void print_findings(const plan::Accelerator& machine, std::span<const plan::KernelCheck> checks,
                    const Path& file) {
  fmt::print("cpu      {} cores and {} free; {}\n", machine.cores, format_bytes(machine.memory_bytes),
             machine.description);
  for (const plan::KernelCheck& check : checks) {
    fmt::print("kernels  {} in {} differs from the reference by {:.1e}: {}\n", check.model_type,
               name_of(check.dtype), check.difference, check.passes() ? "ok" : "WRONG");
  }
  fmt::print("peak     {:.0f} GFLOP/s in fp32 and {:.0f} in bf16; memory {:.1f} GB/s\n",
             machine.fp32.peak_flops / 1e9, machine.bf16.peak_flops / 1e9, machine.memory_bytes_per_s / 1e9);
  const auto print_link = [](std::string_view name, const plan::LinkRates& link, std::string_view remark) {
    fmt::print("{:9}{:.3g} GB/s, {} a step{}\n", name, link.bytes_per_s * link.efficiency / 1e9,
               format_duration(link.latency_s), remark);
  };
  print_link("link", machine.link, ", between two ranks of this machine");
  print_link(
      "network", machine.network,
      machine.network.efficiency == 1 ? "" : ", assumed: doctor under mpirun on several hosts measures it");
  fmt::print("wrote    {}\n", file.string());
}

void print_findings_as_json(const Json& findings) { fmt::print("{}\n", json_text(findings)); }

GpuReport report_on_gpus(const DoctorArguments& arguments, const Launcher& launcher, Log& log) {
  try {
    if (launcher.fixed_ranks()) refuse("doctor examines GPUs only when it runs without a launcher.");
    return {plan::examine_gpus(arguments.quick ? plan::Effort::quick : plan::Effort::full, log), {}};
  } catch (const InputError& obstacle) {
    if (arguments.only_gpus) throw;
    return {std::nullopt, obstacle.what()};
  }
}

void examine_only_gpus(const DoctorArguments& arguments, const Launcher& launcher, Log& log) {
  const GpuReport gpus = report_on_gpus(arguments, launcher, log);
  if (arguments.json) {
    print_findings_as_json({{"gpus", gpus.as_json()}});
  } else {
    gpus.print();
  }
  gpus.require_soundness();
}

}  // namespace

void doctor_command(const DoctorArguments& arguments, const Launcher& launcher, Log& log) {
  if (arguments.only_gpus) {
    examine_only_gpus(arguments, launcher, log);
    return;
  }
  const Path file = arguments.output.empty() ? plan::machine_file() : Path(arguments.output);
  plan::Accelerator machine = plan::typical_machine(usable_cores());
  std::vector<plan::KernelCheck> checks;
  if (launcher.leads()) {
    if (file.empty())
      refuse("there is no folder for this machine's file. Give --output, or set LOCKSTEP_CACHE.");
    const std::optional<plan::Accelerator> earlier = plan::read_machine_file(file);
    create_folder(std::filesystem::absolute(file).parent_path());
    checks = plan::check_kernels();
    if (!launcher.fixed_ranks()) {
      plan::measure_kernels(machine, arguments.rounds, log);
      if (earlier) machine.network = earlier->network;
    } else if (earlier) {
      // A launcher's processes each have only some of the cores, and spin while they wait.
      machine = *earlier;
    } else {
      refuse(
          "{}: there is no such file. Under a launcher doctor measures only the links: run it without one "
          "first.",
          file.string());
    }
  }
  plan::measure_links(machine, launcher);
  if (!launcher.leads()) return;

  machine.sources = {"lockstep doctor"};
  write_file_atomically(file, plan::to_toml(machine));
  const GpuReport gpus = report_on_gpus(arguments, launcher, log);
  if (arguments.json) {
    Json findings = findings_json(machine, checks, file);
    findings["gpus"] = gpus.as_json();
    print_findings_as_json(findings);
  } else {
    print_findings(machine, checks, file);
    gpus.print();
  }
  if (!std::ranges::all_of(checks, &plan::KernelCheck::passes))
    fail(
        "the cpu back end computes wrongly on this machine. Set train.device = \"reference\", and report "
        "it.");
  gpus.require_soundness();
}

}  // namespace lockstep::cli
