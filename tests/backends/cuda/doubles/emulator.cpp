#include "backends/cuda/doubles/emulator.hpp"

#include <array>
#include <bit>
#include <utility>

#include "backends/cuda/doubles/fiber.hpp"
#include "backends/cuda/doubles/machine.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace lockstep::doubles {
namespace {

constexpr int lanes_in_warp = 32;
constexpr uint32_t bit(int index) { return uint32_t{1} << index; }

struct EmulatedThread {
  uint3 index;
  Fiber* fiber;  ///< Null until it first waits.
  // What it brings to a warp's operation, and takes away.
  WarpOperation operation;
  uint32_t mask;
  int source;
  uint64_t value;
  uint64_t result;
};

/// Sets of lanes.
struct EmulatedWarp {
  uint32_t live;
  uint32_t ready;
  uint32_t meeting;  ///< Waiting in an operation of the warp.
};

/// A fiber runs one thread after another, and so only a thread that waits keeps one to itself.
class Emulator {
 public:
  void run(dim3 grid, dim3 block, const std::function<void()>& body) {
    gridDim = grid;
    blockDim = block;
    body_ = &body;
    reverses_threads_ = machine().settings.threads == Order::reverse;
    reverses_blocks_ = machine().settings.blocks == Order::reverse;
    block_count_ = uint64_t{grid.x} * grid.y * grid.z;
    blocks_begun_ = 0;
    thread_count_ = 0;
    for (unsigned z = 0; z < block.z; ++z) {
      for (unsigned y = 0; y < block.y; ++y) {
        for (unsigned x = 0; x < block.x; ++x)
          threads_[thread_count_++] = {{x, y, z}, nullptr, {}, 0, 0, 0, 0};
      }
    }
    begin_block();
    choose_thread();
    running_ = &host_;
    switch_to(idle_fiber());
    if (fault_.empty()) return;
    idle_.clear();
    fibers_.clear();
    throw BrokenRule(std::exchange(fault_, {}));
  }

  Votes meet_in_block(int line, bool vote) {
    if (at_barrier_++ == 0) barrier_line_ = line;
    if (line != barrier_line_)
      stop(fmt::format("threads wait at different barriers, of lines {} and {}", barrier_line_, line));
    yes_votes_ += vote ? 1 : 0;
    set_aside();
    try_to_open_barrier();
    wait();
    return votes_;
  }

  uint64_t meet_in_warp(WarpOperation operation, uint32_t mask, uint64_t value, int source) {
    if ((mask & bit(lane())) == 0) stop(fmt::format("lane {} is not in its own mask {:#x}", lane(), mask));
    EmulatedThread& self = threads_[current_];
    self.operation = operation;
    self.mask = mask;
    self.source = source;
    self.value = value;
    warps_[warp()].meeting |= bit(lane());
    set_aside();
    try_to_end_meeting(self);
    wait();
    return self.result;
  }

  int lane() const { return static_cast<int>(current_ % lanes_in_warp); }

 private:
  static void serve_threads();
  int warp() const { return static_cast<int>(current_ / lanes_in_warp); }

  void begin_block() {
    const uint64_t number = reverses_blocks_ ? block_count_ - 1 - blocks_begun_ : blocks_begun_;
    ++blocks_begun_;
    blockIdx = {static_cast<unsigned>(number % gridDim.x),
                static_cast<unsigned>(number / gridDim.x % gridDim.y),
                static_cast<unsigned>(number / gridDim.x / gridDim.y)};
    live_count_ = thread_count_;
    at_barrier_ = yes_votes_ = 0;
    ready_warps_ = 0;
    for (int index = 0; index * lanes_in_warp < thread_count_; ++index) {
      const int lanes = thread_count_ - index * lanes_in_warp;
      warps_[index] = {lanes >= lanes_in_warp ? ~0U : bit(lanes) - 1, 0, 0};
      make_ready(index, warps_[index].live);
    }
  }

  void make_ready(int index, uint32_t lanes) {
    warps_[index].ready |= lanes;
    if (lanes != 0) ready_warps_ |= bit(index);
  }

  void set_aside() {
    warps_[warp()].ready &= ~bit(lane());
    if (warps_[warp()].ready == 0) ready_warps_ &= ~bit(warp());
  }

  int first_of(uint32_t set) const {
    return reverses_threads_ ? 31 - std::countl_zero(set) : std::countr_zero(set);
  }

  void choose_thread() {
    if (ready_warps_ == 0) [[unlikely]] {
      stop_at_deadlock();
      return;
    }
    const int index = first_of(ready_warps_);
    current_ = index * lanes_in_warp + first_of(warps_[index].ready);
    threadIdx = threads_[current_].index;
  }

  void wait() {
    threads_[current_].fiber = running_;
    choose_thread();
    Fiber* const next = threads_[current_].fiber;
    if (next != running_) switch_to(next ? *next : idle_fiber());
  }

  /// Returns when there is a new thread for this fiber to start.
  void end_thread() {
    EmulatedWarp& own = warps_[warp()];
    threads_[current_].fiber = nullptr;
    own.live &= ~bit(lane());
    --live_count_;
    set_aside();
    if (at_barrier_ > 0) try_to_open_barrier();
    for (uint32_t rest = own.meeting; rest != 0; rest &= (rest - 1) & own.meeting)
      try_to_end_meeting(threads_[warp() * lanes_in_warp + std::countr_zero(rest)]);

    Fiber* next = &host_;
    if (live_count_ == 0 && blocks_begun_ < block_count_) begin_block();
    if (live_count_ > 0) {
      choose_thread();
      next = threads_[current_].fiber;
    }
    if (!next) return;
    idle_.push_back(running_);
    switch_to(*next);
  }

  void try_to_open_barrier() {
    if (at_barrier_ < live_count_) return;
    votes_ = {std::exchange(yes_votes_, 0), std::exchange(at_barrier_, 0)};
    for (int index = 0; index * lanes_in_warp < thread_count_; ++index) make_ready(index, warps_[index].live);
  }

  void try_to_end_meeting(const EmulatedThread& member) {
    EmulatedWarp& own = warps_[warp()];
    const uint32_t lanes = member.mask & own.live;
    if ((lanes & ~own.meeting) != 0) return;
    EmulatedThread* const first = &threads_[current_ - lane()];
    uint32_t ballot = 0;
    for (uint32_t rest = lanes; rest != 0; rest &= rest - 1) {
      const EmulatedThread& other = first[std::countr_zero(rest)];
      if (other.mask != member.mask || other.operation != member.operation) return;
      if (other.value != 0) ballot |= bit(std::countr_zero(rest));
    }
    for (uint32_t rest = lanes; rest != 0; rest &= rest - 1) {
      EmulatedThread& other = first[std::countr_zero(rest)];
      if (member.operation == WarpOperation::ballot) {
        other.result = ballot;
      } else if (member.operation == WarpOperation::match) {
        other.result = lanes_with(other.value, first, lanes);
      } else {
        // What is read from a lane that takes no part is undefined.
        other.result = (lanes & bit(other.source)) != 0 ? first[other.source].value : ~uint64_t{0};
      }
    }
    own.meeting &= ~lanes;
    make_ready(warp(), lanes);
  }

  static uint32_t lanes_with(uint64_t value, const EmulatedThread* first, uint32_t lanes) {
    for (int index = 0; index < lanes_in_warp; ++index) {
      if (first[index].value != value) lanes &= ~bit(index);
    }
    return lanes;
  }

  Fiber& idle_fiber() {
    if (idle_.empty()) return fibers_.emplace_back(serve_threads);
    Fiber* const fiber = idle_.back();
    idle_.pop_back();
    return *fiber;
  }

  void switch_to(Fiber& next) { std::exchange(running_, &next)->switch_to(next); }

  [[gnu::noinline]] void stop_at_deadlock() {
    stop(fmt::format(
        "of {} live threads, {} wait at a barrier, and {} for lanes of their warp that never come",
        live_count_, at_barrier_, live_count_ - at_barrier_));
  }

  /// It never returns, so it frees the reason.
  void stop(std::string&& reason) {
    fault_ = fmt::format("in block ({}, {}, {}) {}", blockIdx.x, blockIdx.y, blockIdx.z,
                         std::string(std::move(reason)));
    switch_to(host_);
  }

  const std::function<void()>* body_ = nullptr;
  bool reverses_threads_ = false;
  bool reverses_blocks_ = false;
  uint64_t block_count_ = 0;
  uint64_t blocks_begun_ = 0;
  std::string fault_;

  std::array<EmulatedThread, 1024> threads_{};
  std::array<EmulatedWarp, 32> warps_{};
  uint32_t ready_warps_ = 0;
  int thread_count_ = 0;
  int live_count_ = 0;
  unsigned current_ = 0;

  int at_barrier_ = 0;
  int barrier_line_ = 0;
  int yes_votes_ = 0;
  Votes votes_{};  ///< Of the barrier that opened last.

  Fiber host_;
  Fiber* running_ = nullptr;
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
};

/// The doubles' lock guards it.
Emulator emulator;

void Emulator::serve_threads() {
  for (;;) {
    (*emulator.body_)();
    emulator.end_thread();
  }
}

}  // namespace

void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  emulator.run(grid, block, thread);
}
Votes meet_in_block(int line, bool vote) { return emulator.meet_in_block(line, vote); }
uint64_t meet_in_warp(WarpOperation operation, uint32_t mask, uint64_t value, int source) {
  return emulator.meet_in_warp(operation, mask, value, source);
}
int lane_of_thread() { return emulator.lane(); }

}  // namespace lockstep::doubles
