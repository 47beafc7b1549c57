#include "train/platform/platform.hpp"

#include <algorithm>

#include "backends/cpu/cpu.hpp"
#include "backends/gpu/workspace.hpp"
#include "backends/reference/reference.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "train/platform/layout.hpp"
#include "train/platform/machine.hpp"

namespace lockstep {
namespace {

DType precision_of(const TrainSettings& train, bool bf16_is_fast, std::optional<DType> precision_so_far) {
  if (train.precision == TrainSettings::Precision::automatic)
    return precision_so_far.value_or(bf16_is_fast ? DType::bf16 : DType::fp32);
  return train.precision == TrainSettings::Precision::bf16 ? DType::bf16 : DType::fp32;
}

Platform bare_platform(const TrainSettings& train, bool on_gpus, std::optional<DType> precision_so_far) {
  using Kind = TrainSettings::Device;
  const Kind on_host = train.device == Kind::reference ? Kind::reference : Kind::cpu;
  const bool bf16_is_fast = on_gpus || (on_host == Kind::cpu && cpu::has_bf16_instructions());
  return platform_of_kind(on_gpus ? Kind::cuda : on_host,
                          precision_of(train, bf16_is_fast, precision_so_far));
}

/// The mesh on GPUs. If there is none, `gpus` is left without cards.
std::optional<Mesh> mesh_on(Gpus& gpus, const Settings& settings, const Launcher& launcher) {
  const TrainSettings& train = settings.train;
  if (!train.may_use_gpus()) return std::nullopt;
  ParallelSettings parallel = settings.parallel;
  if (!launcher.fixed_ranks() && !parallel.dp) parallel.dp = data_degree_filling(gpus, settings);
  Mesh mesh = mesh_of(parallel, launcher.fixed_ranks());
  const std::optional<std::string> shortage = shortage_of(gpus, train, launcher, mesh.ranks());
  if (!shortage) return mesh;
  if (train.device == TrainSettings::Device::cuda) throw InputError(*shortage);
  gpus = {.absence = *shortage};
  return std::nullopt;
}

int threads_for(const Platform& platform, const TrainSettings& train) {
  const int64_t share = std::max<int64_t>(1, usable_cores() / platform.ranks_sharing_cores);
  return static_cast<int>(train.threads > 0 ? train.threads : share);
}

void seat_on_gpus(Platform& platform, const TrainSettings& train, const Launcher& launcher) {
  platform.cards = platform.gpus.seats(launcher, platform.mesh.ranks(), train.ranks_per_gpu);
  platform.open_device = [back_end = platform.gpus.back_end, cards = platform.cards](int64_t rank) {
    return back_end->open_device(cards.at(rank));
  };
  platform.threads = threads_for(platform, train);
  platform.ranks_per_gpu = train.ranks_per_gpu;
  platform.checks_itself = train.self_check;
}

void seat_on_cores(Platform& platform, const TrainSettings& train) {
  if (train.device == TrainSettings::Device::reference) {
    platform.open_device = [](int64_t) { return reference::open_device(); };
    return;
  }
  platform.threads = threads_for(platform, train);
  platform.open_device = [threads = platform.threads](int64_t) { return cpu::open_device(threads); };
}

}  // namespace

int Platform::busy_cores() const {
  return static_cast<int>(std::min<int64_t>(ranks_sharing_cores * threads, usable_cores()));
}

double Platform::for_all_ranks(double rate) const {
  return rate * static_cast<double>(mesh.ranks()) / static_cast<double>(ranks_sharing_cores);
}

std::string Platform::describe() const {
  return fmt::format("{}{}, {}, {}", counted(mesh.ranks(), "rank"),
                     is_gpu() ? "" : " x " + counted(threads, "thread"), name_of(dtype), describe_device());
}

std::string Platform::describe_device() const {
  if (is_gpu()) return fmt::format("cuda ({})", gpus.describe());
  return device == "cpu" ? fmt::format("cpu ({})", cpu::describe()) : device;
}

void Platform::warn_of_idle_gpus(Log& log) const {
  if (!gpus.absence.empty()) log.warn("this run uses the CPU, because " + gpus.absence);
  const int64_t used = ceil_div(std::ssize(ranks_on_this_machine), ranks_per_gpu);
  if (used >= std::ssize(gpus.cards)) return;
  log.warn(
      fmt::format("this run uses {} of this machine's {} GPUs. For more, start more ranks, with a "
                  "train.global_batch that divides among them.",
                  used, gpus.cards.size()));
}

Platform platform_of_kind(TrainSettings::Device kind, DType dtype) {
  switch (kind) {
    case TrainSettings::Device::cuda:
      return {.device = "cuda",
              .workspace_bytes = gpu::workspace_bytes,
              .head_logits = head_logits_for_gpus,
              .activates_in_backward = false,
              .dtype = dtype};
    case TrainSettings::Device::reference:
      return {.device = "reference", .workspace_bytes = reference::workspace_bytes, .dtype = dtype};
    case TrainSettings::Device::cpu:
      return {.device = "cpu", .workspace_bytes = cpu::workspace_bytes, .dtype = dtype};
    case TrainSettings::Device::automatic: break;
  }
  LOCKSTEP_UNREACHABLE("the kind of device has not been decided");
}

Platform choose_platform(const Settings& settings, const Launcher& launcher,
                         std::optional<DType> precision_so_far) {
  Gpus gpus = find_gpus(settings.train);
  const std::optional<Mesh> gpu_mesh = mesh_on(gpus, settings, launcher);
  Platform platform = bare_platform(settings.train, gpu_mesh.has_value(), precision_so_far);
  platform.gpus = std::move(gpus);
  platform.mesh = gpu_mesh ? *gpu_mesh : mesh_of(settings.parallel, launcher.fixed_ranks());
  platform.ranks_on_this_machine = launcher.ranks_on_this_machine(platform.mesh.ranks());
  platform.ranks_sharing_cores = launcher.ranks_sharing_cores(platform.mesh.ranks());
  gpu_mesh ? seat_on_gpus(platform, settings.train, launcher) : seat_on_cores(platform, settings.train);
  return platform;
}

Platform platform_on_paper(const Settings& settings, bool on_gpus, std::optional<DType> precision_so_far) {
  Platform platform = bare_platform(settings.train, on_gpus, precision_so_far);
  platform.mesh = mesh_of(settings.parallel, std::nullopt);
  platform.ranks_sharing_cores = platform.mesh.ranks();
  if (!on_gpus) seat_on_cores(platform, settings.train);
  return platform;
}

}  // namespace lockstep
