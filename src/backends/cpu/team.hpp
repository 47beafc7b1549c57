#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "runtime/matrix.hpp"

namespace lockstep::cpu {

/// One thread's own memory, handed out from the front. What a copy takes is free again once it is gone.
class Scratch {
 public:
  static constexpr int64_t capacity_bytes = int64_t{8} << 20;

  Scratch(int thread, std::byte* start) : thread_(thread), start_(start) {}

  int thread() const { return thread_; }

  /// Aligned to 64 bytes, and holding garbage.
  template <class Element = std::byte>
  Element* take(int64_t count) {
    std::byte* taken = start_ + used_bytes_;
    used_bytes_ += round_up(count * int64_t{sizeof(Element)}, 64);
    LOCKSTEP_CHECK(used_bytes_ <= capacity_bytes, "a task needs {} bytes of scratch", used_bytes_);
    return reinterpret_cast<Element*>(taken);
  }
  Matrix take_matrix(DType dtype, int64_t rows, int64_t columns) {
    Matrix matrix = Matrix::dense(nullptr, dtype, rows, columns);
    matrix.data = take(rows * columns * matrix.element_bytes());
    return matrix;
  }

 private:
  int thread_;
  std::byte* start_;
  int64_t used_bytes_ = 0;
};

/// A device's threads, of which the one that made it is the first.
///
/// Unlike an OpenMP region, a run waits only for the threads that have joined it. One that the system has
/// set aside therefore delays nothing, where at a barrier it would cost every op a time slice.
class Team {
 public:
  static constexpr int64_t common_bytes = int64_t{4} << 20;

  explicit Team(int threads);

  int threads() const { return static_cast<int>(queues_.size()); }

  /// Memory in which one run can leave something for all threads of the next.
  std::byte* common() const { return common_; }

  /// Calls `task(index, scratch)` for each index below `tasks`, on any thread, with denormal numbers read
  /// and written as zero. A task must not throw.
  template <class Task>
  void run(int64_t tasks, const Task& task) {
    run_erased(tasks, Work(task));
  }

  /// For a long task, whose `scratch` this is: calls `piece(index, scratch)` for each index below `pieces`.
  /// Threads that have no task left take some of them, and all are done when it returns. A piece must not
  /// offer pieces itself.
  template <class Piece>
  void offer(int64_t pieces, Scratch scratch, const Piece& piece) {
    offer_erased(pieces, Work(piece), scratch);
  }

  /// Calls `task(range)` on parts of `items`, each item being `item_elements` of element-wise work. The
  /// parts depend on the number of threads, so no sum may go by them.
  template <class Task>
  void share(int64_t items, int64_t item_elements, const Task& task) {
    constexpr int64_t least_elements = 8192;
    const int64_t parts =
        std::min({items, ceil_div(items * item_elements, least_elements), int64_t{8} * threads()});
    run(parts, [&](int64_t part, Scratch) { task(part_of({0, items}, parts, part)); });
  }

 private:
  /// A reference to a task, without its type.
  struct Work {
    Work() = default;
    template <class Task>
    explicit Work(const Task& typed)
        : task(&typed), call([](const void* erased, int64_t index, Scratch scratch) {
            (*static_cast<const Task*>(erased))(index, scratch);
          }) {}

    const void* task = nullptr;
    void (*call)(const void*, int64_t, Scratch) = nullptr;
  };
  struct alignas(64) Queue {
    void fill(Range indices);
    /// Whether this thread did any of it.
    bool drain(const Work& work, Scratch scratch);

    std::atomic<int64_t> next;
    int64_t end;
  };
  /// Other threads read the work behind it only while it is open and they are counted as inside.
  struct alignas(64) Gate {
    std::atomic<bool> open = false;
    std::atomic<int> inside = 0;
  };
  struct Offer {
    Gate gate;
    Queue pieces;
    Work work;
  };

  void run_erased(int64_t tasks, Work given);
  void offer_erased(int64_t pieces, Work given, Scratch scratch);
  Scratch scratch_of(int thread) const;
  void work(int thread);
  /// Whether it found a piece to do.
  bool take_offers(int thread);
  void assist(int thread, const std::stop_token& stop);

  std::shared_ptr<void> pages_;
  std::byte* common_;  ///< Followed by each thread's scratch.

  // The current run.
  std::vector<Queue> queues_;
  int owners_ = 0;
  Work work_;
  Gate gate_;
  std::vector<Offer> offers_;  ///< Each thread's.

  alignas(64) std::atomic<int64_t> runs_ = 0;
  std::atomic<int> asleep_ = 0;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<std::jthread> assistants_;  // Last, so that they end first.
};

}  // namespace lockstep::cpu
