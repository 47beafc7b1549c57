#include "launch/answer.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/cpu/cpu.hpp"
#include "backends/gpu/workspace.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/parallel.hpp"
#include "train/platform/gpus.hpp"
#include "train/platform/machine.hpp"
#include "train/run/folder_lock.hpp"

namespace lockstep::launch {
namespace {

constexpr std::string_view answer_opening = "lockstep answers, format 1: ";

}  // namespace

Answer answer_of_this_host(const Path& run_dir, std::string_view release, const TrainSettings& train,
                           int64_t ranks) {
  Answer answer{.build = std::string(release) + " on " + cpu::describe(),
                .mark = FolderLock::mark_of(run_dir),
                .memory_bytes = available_memory_bytes(),
                .has_bf16 = cpu::has_bf16_instructions()};
  const Gpus gpus = find_gpus(train);
  if (const std::optional<std::string> shortage = shortage_of(gpus, train, Launcher(), ranks)) {
    if (train.device == TrainSettings::Device::cuda) throw InputError(*shortage);
    return answer;
  }
  answer.build = std::string(release) + " on " + gpus.describe();
  answer.has_bf16 = true;
  // Opening a card takes a second or so, and fails if it is broken.
  std::vector<int64_t> free(static_cast<size_t>(ceil_div(ranks, train.ranks_per_gpu)));
  for_each_in_parallel(free.size(), static_cast<int>(free.size()),
                       [&](size_t i) { free[i] = gpus.back_end->free_bytes(gpus.cards[i]); });
  answer.gpu_bytes = std::ranges::min(free) / train.ranks_per_gpu - gpu::product_workspace_bytes;
  return answer;
}

std::string to_text(const Answer& answer) {
  const Json fields{{"build", answer.build},
                    {"mark", answer.mark},
                    {"memory_bytes", answer.memory_bytes},
                    {"has_bf16", answer.has_bf16},
                    {"gpu_bytes", answer.gpu_bytes}};
  return std::string(answer_opening) + json_text(fields) + "\n";
}

std::optional<Answer> find_answer(std::string_view output) try {
  const size_t start = output.find(answer_opening);
  if (start == std::string_view::npos) return std::nullopt;
  output.remove_prefix(start + answer_opening.size());
  const Json fields = Json::parse(output.substr(0, output.find('\n')));
  return Answer{.build = fields.at("build"),
                .mark = fields.at("mark"),
                .memory_bytes = fields.at("memory_bytes"),
                .has_bf16 = fields.at("has_bf16"),
                .gpu_bytes = fields.value("gpu_bytes", int64_t{0})};
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace lockstep::launch
