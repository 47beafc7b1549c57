#include "train/platform.hpp"

#include <algorithm>

#include "backends/cpu/cpu.hpp"
#include "backends/reference/reference.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "compile/allocate.hpp"
#include "compile/listing.hpp"
#include "train/machine.hpp"

namespace lockstep {
namespace {

constexpr int64_t local_rank_limit = 1024;

Mesh mesh_of(const ParallelSettings& parallel) { return Mesh({{Axis::dp, parallel.dp.value_or(1)}}); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

int Platform::busy_cores() const {
  return static_cast<int>(std::min<int64_t>(mesh.ranks() * threads, usable_cores()));
}

std::string Platform::describe() const {
  return fmt::format("{} x {}, {}, {}", counted(mesh.ranks(), "rank"), counted(threads, "thread"),
                     name_of(dtype), device == "cpu" ? fmt::format("cpu ({})", cpu::describe()) : device);
}

Platform choose_platform(const Settings& settings, std::optional<DType> precision_so_far) {
  const TrainSettings& train = settings.train;
  const bool is_reference = train.device == TrainSettings::Device::reference;
  Platform platform = is_reference ? Platform{"reference", reference::workspace_bytes,
                                              [](int) { return reference::open_device(); }}
                                   : Platform{"cpu", cpu::workspace_bytes, cpu::open_device};
  platform.mesh = mesh_of(settings.parallel);
  if (!is_reference) {
    const int64_t share = std::max<int64_t>(1, usable_cores() / platform.mesh.ranks());
    platform.threads = static_cast<int>(train.threads > 0 ? train.threads : share);
  }
  if (train.precision == TrainSettings::Precision::automatic) {
    platform.dtype =
        precision_so_far.value_or(!is_reference && cpu::has_bf16_instructions() ? DType::bf16 : DType::fp32);
  } else {
    platform.dtype = train.precision == TrainSettings::Precision::bf16 ? DType::bf16 : DType::fp32;
  }
  return platform;
}

void check_memory(const Platform& platform, const Program& program) {
  const int64_t ranks = platform.mesh.ranks();
  if (ranks > local_rank_limit) {
    refuse("parallel.dp asks for {} ranks, and one process runs at most {}. Lower it.", ranks,
           local_rank_limit);
  }
  const double needed =
      static_cast<double>(ranks) *
      static_cast<double>(program.arena_bytes + platform.threads * cpu::scratch_bytes_per_thread());
  const auto available = static_cast<double>(available_memory_bytes());
  if (needed <= available) return;

  const int64_t activations = peak_bytes_by_content(program)[static_cast<size_t>(Content::activations)];
  std::string_view remedy = "Choose a smaller model, or a machine with more memory";
  if (ranks > 1 && needed / static_cast<double>(ranks) <= available) {
    remedy = "Lower parallel.dp: each rank holds a copy of the model, and one rank can use every core";
  } else if (static_cast<double>(program.arena_bytes - activations) < available) {
    remedy = "Lower train.micro_batch or data.seq_len, which the activations grow with";
  }
  refuse(
      "this run needs {} of memory, and the machine has {} available. It has {}, each with an arena of {}. "
      "{}.",
      format_bytes(needed), format_bytes(available), counted(ranks, "rank"), describe_arena(program), remedy);
}

}  // namespace lockstep
