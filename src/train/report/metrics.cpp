#include "train/report/metrics.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <iterator>

#include "base/error.hpp"

namespace lockstep {
namespace {

constexpr std::string_view metrics_name = "metrics.jsonl";

Path free_metrics_path(const Path& run_dir) {
  for (int64_t number = 1;; ++number) {
    Path path = run_dir / fmt::format("metrics.{}.jsonl", number);
    std::error_code ignored;
    if (!std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) return path;
  }
}

std::optional<MappedFile> map_metrics(const Path& run_dir) {
  if (std::error_code error; !std::filesystem::exists(run_dir / metrics_name, error) && !error)
    return std::nullopt;
  return MappedFile(run_dir / metrics_name);
}

/// Lines hold only numbers and lists of them, so a search finds a field, and far faster than a parser would
/// in the million lines of a long run.
template <class Number>
std::optional<Number> number_after(std::string_view line, std::string_view quoted_name) {
  const size_t start = line.find_first_not_of(": ", line.find(':', line.find(quoted_name)));
  if (start == std::string_view::npos) return std::nullopt;
  Number number{};
  const bool parsed =
      std::from_chars(line.data() + start, line.data() + line.size(), number).ec == std::errc();
  return parsed ? std::optional(number) : std::nullopt;
}

/// Calls `visit(step, line, end)` for each line that is whole and has a step; `end` is the offset after it.
template <class Visit>
void for_each_step(std::string_view text, Visit visit) {
  for (size_t start = 0, newline = 0; (newline = text.find('\n', start)) != std::string_view::npos;) {
    const std::string_view line = text.substr(start, newline - start);
    start = newline + 1;
    if (const auto step = number_after<int64_t>(line, R"("step")")) visit(*step, line, start);
  }
}

void add_field(std::string& line, std::string_view name, int64_t value) {
  fmt::format_to(std::back_inserter(line), R"(, "{}": {})", name, value);
}

void add_field(std::string& line, std::string_view name, double value) {
  if (std::isfinite(value)) {
    fmt::format_to(std::back_inserter(line), R"(, "{}": {})", name, value);
  } else {
    fmt::format_to(std::back_inserter(line), R"(, "{}": null)", name);
  }
}

}  // namespace

MetricsFile::MetricsFile(const FencedFolder& run, int64_t last_kept_step) {
  const std::optional<MappedFile> old = map_metrics(run.path());
  const std::string_view text = old ? old->text() : "";
  size_t kept_bytes = 0;
  for_each_step(text, [&](int64_t step, std::string_view /*line*/, size_t end) {
    if (step <= last_kept_step) kept_bytes = end;
  });
  if (kept_bytes == 0 && !text.empty())
    run.replace(moved_aside_.emplace(free_metrics_path(run.path())).filename(), text);
  file_ = run.replace(metrics_name, text.substr(0, kept_bytes));
}

void MetricsFile::append(const StepMetrics& metrics) {
  std::string& line = line_;
  line.clear();
  line.reserve(1024);
  fmt::format_to(std::back_inserter(line), R"({{"step": {})", metrics.step);
  add_field(line, "loss", metrics.loss);
  add_field(line, "grad_norm", metrics.grad_norm);
  add_field(line, "lr", metrics.lr);
  add_field(line, "tokens", metrics.tokens);
  add_field(line, "targets", metrics.targets);
  add_field(line, "total_tokens", metrics.total_tokens);
  add_field(line, "step_s", metrics.step_s);
  add_field(line, "tokens_per_s", metrics.tokens_per_s);
  add_field(line, "mfu", metrics.mfu);
  add_field(line, "ranks", metrics.ranks);
  add_field(line, "arena_bytes", metrics.arena_bytes);
  add_field(line, "sent_bytes", metrics.sent_bytes);
  if (metrics.skipped) line.append(std::string_view(R"(, "skipped": true)"));
  if (metrics.validation_loss) add_field(line, "validation_loss", *metrics.validation_loss);
  for (const std::vector<int64_t>& load : metrics.expert_load) {
    fmt::format_to(std::back_inserter(line), "{}[{}]{}",
                   &load == &metrics.expert_load.front() ? R"(, "expert_load": [)" : ", ",
                   fmt::join(load, ", "), &load == &metrics.expert_load.back() ? "]" : "");
  }
  line.append(std::string_view("}\n"));
  file_->write_text(line);
}

std::vector<LossPoint> read_losses(const Path& run_dir) {
  std::vector<LossPoint> points;
  const std::optional<MappedFile> file = map_metrics(run_dir);
  for_each_step(file ? file->text() : "", [&](int64_t step, std::string_view line, size_t /*end*/) {
    if (const auto loss = number_after<double>(line, R"("loss")")) points.push_back({step, *loss});
  });
  return points;
}

}  // namespace lockstep
