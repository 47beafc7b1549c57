#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "compile/job.hpp"

#include "base/log.hpp"
#include "runtime/device.hpp"
#include "train/platform/gpus.hpp"
#include "train/platform/launcher.hpp"
#include "train/settings/settings.hpp"

namespace lockstep {

/// What a run computes on: the settings' choices, with every "auto" decided.
struct Platform {
  std::string device;
  WorkspaceRule workspace_bytes = nullptr;
  int64_t head_logits = head_logits_for_caches;  ///< As in a Job.
  bool activates_in_backward = true;             ///< Likewise.
  /// For any rank of this process, on its thread.
  std::function<std::unique_ptr<Device>(int64_t rank)> open_device{};
  DType dtype = DType::fp32;
  Mesh mesh{};
  int threads = 1;  ///< Per rank. On a GPU they only fill the first weights.
  std::vector<int64_t> ranks_on_this_machine{};
  int64_t ranks_sharing_cores = 1;
  Gpus gpus{};                           ///< It has no cards unless the run uses them.
  std::map<int64_t, gpu::Card> cards{};  ///< Of this process's ranks.
  int64_t ranks_per_gpu = 1;
  bool checks_itself = false;  ///< Its kernels are compared with the reference before they are used.

  bool is_gpu() const { return !gpus.cards.empty(); }

  /// The cores that the ranks which share this process's keep busy.
  int busy_cores() const;
  /// A rate measured on those cores, as that of all the run's.
  double for_all_ranks(double rate) const;
  /// "2 ranks x 4 threads, bf16, cpu (...)"
  std::string describe() const;
  /// The device, with its instruction set and libraries. Ranks that differ in it would round differently,
  /// and their copies of the weights would drift apart.
  std::string describe_device() const;
  /// If the machine has GPUs that the run leaves idle.
  void warn_of_idle_gpus(Log& log) const;
};

/// What follows from the kind of device alone, which must not be "auto". It has no mesh and no device.
Platform platform_of_kind(TrainSettings::Device kind, DType dtype);

/// `precision_so_far` is that of the run being continued, which "auto" keeps.
Platform choose_platform(const Settings& settings, const Launcher& launcher,
                         std::optional<DType> precision_so_far = {});

/// Enough of one to compile for, which needs no device: `on_gpus` says which kind it is for.
Platform platform_on_paper(const Settings& settings, bool on_gpus,
                           std::optional<DType> precision_so_far = {});

}  // namespace lockstep
