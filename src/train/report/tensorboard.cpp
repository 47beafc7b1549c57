#include "train/report/tensorboard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <chrono>

#include "train/report/protobuf_writer.hpp"

namespace lockstep {
namespace {

// Field numbers of TensorBoard's event.proto and summary.proto.
constexpr uint32_t event_wall_time = 1, event_step = 2, event_file_version = 3, event_summary = 5,
                   event_session_log = 7;
constexpr uint32_t session_log_status = 1, summary_value = 1, value_tag = 1, value_simple_value = 2;
constexpr int32_t session_start = 1;

constexpr size_t largest_record_bytes = 1024;

/// TensorBoard reads files in the order of their names, so these are counted: a clock may go back.
std::unique_ptr<Disk::File> next_event_file(const FencedFolder& run) {
  constexpr std::string_view prefix = "events.out.tfevents.";
  const Path folder = "tensorboard";
  run.make_folder(folder);
  int64_t last = 0;
  for (const auto& entry : std::filesystem::directory_iterator(run.path() / folder)) {
    const std::string name = entry.path().filename();
    int64_t number = 0;
    if (name.starts_with(prefix)) std::from_chars(&name[prefix.size()], name.data() + name.size(), number);
    last = std::max(last, number);
  }
  const auto name_of = [&](int64_t number) {
    return folder / fmt::format("{}{:010}.lockstep", prefix, number);
  };
  // The last trainer may be alive and have its file open, so a copy takes that file's place.
  if (const Path previous = run.path() / name_of(last); std::filesystem::exists(previous))
    run.replace(name_of(last), MappedFile(previous).text());
  return run.replace(name_of(last + 1), "");
}

/// CRC-32C, which is not zlib's CRC, scrambled as TensorBoard's records have it.
uint32_t masked_crc(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78U);
  }
  return std::rotr(~crc, 15) + 0xa282ead8U;
}

ProtobufWriter begin_event(std::string& bytes, int64_t step) {
  bytes.clear();
  ProtobufWriter event(bytes);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  event.add_double(event_wall_time, now.count());
  event.add_integer(event_step, step);
  return event;
}

void add_scalars(ProtobufWriter summary, const StepMetrics& metrics) {
  const auto add = [&](const char* tag, auto number) {
    summary.add_message(summary_value, [&](ProtobufWriter value) {
      value.add_string(value_tag, tag);
      value.add_float(value_simple_value, static_cast<float>(number));
    });
  };
  add("train/loss", metrics.loss);
  add("train/grad_norm", metrics.grad_norm);
  add("train/lr", metrics.lr);
  add("data/tokens", metrics.tokens);
  add("data/targets", metrics.targets);
  add("data/total_tokens", metrics.total_tokens);
  add("speed/step_s", metrics.step_s);
  add("speed/tokens_per_s", metrics.tokens_per_s);
  add("speed/mfu", metrics.mfu);
  add("system/ranks", metrics.ranks);
  add("system/arena_bytes", metrics.arena_bytes);
  add("system/sent_bytes", metrics.sent_bytes);
  if (metrics.validation_loss) add("validation/loss", *metrics.validation_loss);
}

}  // namespace

TensorBoardFile::TensorBoardFile(const FencedFolder& run, int64_t steps_done) : file_(next_event_file(run)) {
  event_.reserve(largest_record_bytes);
  record_.reserve(largest_record_bytes);
  begin_event(event_, 0).add_string(event_file_version, "brain.Event:2");
  write_event();
  begin_event(event_, steps_done + 1).add_message(event_session_log, [](ProtobufWriter log) {
    log.add_integer(session_log_status, session_start);
  });
  write_event();
}

void TensorBoardFile::append(const StepMetrics& metrics) {
  begin_event(event_, metrics.step).add_message(event_summary, [&](ProtobufWriter summary) {
    add_scalars(summary, metrics);
  });
  write_event();
}

void TensorBoardFile::write_event() {
  const uint64_t length = event_.size();
  record_.clear();
  for (const std::string_view part : {little_endian_bytes(length), std::string_view(event_)}) {
    record_ += part;
    record_ += little_endian_bytes(masked_crc(part));
  }
  file_->write_text(record_);
}

}  // namespace lockstep
