#pragma once

#include <map>
#include <memory>
#include <vector>

#include "compile/program.hpp"
#include "runtime/device.hpp"
#include "runtime/transport.hpp"

namespace lockstep {

/// When one instruction of a routine ran.
struct Timing {
  const Call* call;
  const Instruction* instruction;
  double start_s;
  double end_s;
};

/// Runs a Program on one rank. Every kernel is prepared and every address worked out beforehand, so running
/// a routine allocates nothing and decides nothing.
class Executor {
 public:
  enum class Clock : uint8_t { off, available };

  /// Reserves the arena and runs the setup routine. All three must outlive it.
  Executor(const Program& program, Device& device, Transport& transport, Clock clock = Clock::off);

  /// Returns when every stream is idle.
  void run(std::string_view routine);
  /// The same, with a pair of events around each instruction. Needs Clock::available.
  std::vector<Timing> run_timed(std::string_view routine);

  void upload(std::span<const std::byte> host, BufferId buffer, int64_t offset = 0);
  void download(BufferId buffer, std::span<std::byte> host, int64_t offset = 0);

  // By the name of a routine's port.
  template <class T>
  void write(std::string_view routine, std::string_view port, std::span<T> values, int64_t micro_batch = 0) {
    upload(std::as_bytes(values), port_buffer(routine, port, micro_batch));
  }
  template <class T>
  void read(std::string_view routine, std::string_view port, std::span<T> values) {
    download(port_buffer(routine, port, 0), std::as_writable_bytes(values));
  }

 private:
  struct BoundRoutine {
    const Routine* routine = nullptr;
    std::vector<std::byte*> addresses{};
    std::vector<Arguments> arguments{};  ///< For each instruction of each call.
    std::vector<bool> awaited{};         ///< For each call. Its event has its index.
  };

  BufferId port_buffer(std::string_view routine, std::string_view port, int64_t micro_batch) const;
  std::byte* address(BufferId buffer, int64_t offset, size_t bytes) const;
  Kernel prepare(const Signature& signature);
  BoundRoutine bind(const Routine& routine) const;
  const BoundRoutine& bound(std::string_view routine) const;
  void issue(const BoundRoutine& routine, bool timed);
  void issue_and_wait(const BoundRoutine& routine, bool timed);

  const Program& program_;
  Device& device_;
  Transport& transport_;
  Clock clock_;
  std::byte* arena_ = nullptr;
  std::vector<std::unique_ptr<Communicator>> communicators_;  ///< For each of the program's axes.
  std::vector<Kernel> kernels_;                               ///< For each signature.
  std::map<std::string_view, BoundRoutine> routines_;
};

}  // namespace lockstep
