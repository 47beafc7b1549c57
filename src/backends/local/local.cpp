#include "backends/local/local.hpp"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "base/range.hpp"

namespace lockstep {
namespace {

struct Meeting {
  std::vector<std::byte*> buffers;
  size_t arrived = 0;
  int64_t round = 0;
  std::condition_variable ended;
};

struct Hub {
  std::mutex mutex;
  std::map<std::pair<std::vector<int64_t>, int64_t>, Meeting> meetings;
  bool aborted = false;

  void abort() {
    const std::lock_guard lock(mutex);
    aborted = true;
    for (auto& [key, meeting] : meetings) meeting.ended.notify_all();
  }
};

template <class T>
void sum_and_share(std::span<std::byte* const> buffers, Range part) {
  constexpr int64_t chunk = 2048;
  T* sum = reinterpret_cast<T*>(buffers[0]);
  for (int64_t begin = part.begin; begin < part.end; begin += chunk) {
    const int64_t end = std::min(begin + chunk, part.end);
    for (const std::byte* other : buffers.subspan(1)) {
      std::transform(sum + begin, sum + end, reinterpret_cast<const T*>(other) + begin, sum + begin,
                     std::plus());
    }
    for (std::byte* other : buffers.subspan(1))
      std::copy(sum + begin, sum + end, reinterpret_cast<T*>(other) + begin);
  }
}

class LocalCommunicator final : public Communicator {
 public:
  LocalCommunicator(Hub& hub, Meeting& meeting, int64_t member, int64_t& sent_bytes)
      : hub_(hub), meeting_(meeting), member_(member), sent_bytes_(sent_bytes) {}

  void all_reduce(DType dtype, std::span<std::byte> data) override {
    const int64_t members = std::ssize(meeting_.buffers);
    const int64_t count = std::ssize(data) / size_of(dtype);
    const Range part = part_of({0, count}, members, member_);
    meeting_.buffers[static_cast<size_t>(member_)] = data.data();
    meet(true);
    if (dtype == DType::fp64) {
      sum_and_share<double>(meeting_.buffers, part);
    } else {
      LOCKSTEP_CHECK(dtype == DType::fp32, "cannot sum {}", name_of(dtype));
      sum_and_share<float>(meeting_.buffers, part);
    }
    // All are sure to come, and none may leave while another still writes to its buffer.
    meet(false);
    sent_bytes_ += (count - part.size() + (members - 1) * part.size()) * size_of(dtype);
  }

  void barrier() override { meet(true); }

 private:
  void meet(bool abortable) {
    std::unique_lock lock(hub_.mutex);
    if (abortable && hub_.aborted) throw PeerFailure();
    const int64_t round = meeting_.round;
    if (++meeting_.arrived == meeting_.buffers.size()) {
      meeting_.arrived = 0;
      ++meeting_.round;
      meeting_.ended.notify_all();
    }
    meeting_.ended.wait(lock, [&] { return meeting_.round != round || (abortable && hub_.aborted); });
    if (meeting_.round == round) throw PeerFailure();
  }

  Hub& hub_;
  Meeting& meeting_;
  int64_t member_;
  int64_t& sent_bytes_;
};

class LocalTransport final : public Transport {
 public:
  LocalTransport(Hub& hub, int64_t rank, int64_t ranks) : hub_(hub), rank_(rank), ranks_(ranks) {}

  int64_t rank() const override { return rank_; }
  int64_t ranks() const override { return ranks_; }
  int64_t sent_bytes() const override { return sent_bytes_; }
  void abort() override { hub_.abort(); }

  std::unique_ptr<Communicator> open(std::span<const int64_t> members) override {
    const std::vector<int64_t> list(members.begin(), members.end());
    const std::lock_guard lock(hub_.mutex);
    Meeting& meeting = hub_.meetings[{list, opened_[list]++}];
    meeting.buffers.resize(list.size());
    return std::make_unique<LocalCommunicator>(hub_, meeting, std::ranges::find(list, rank_) - list.begin(),
                                               sent_bytes_);
  }

 private:
  Hub& hub_;
  int64_t rank_;
  int64_t ranks_;
  int64_t sent_bytes_ = 0;
  std::map<std::vector<int64_t>, int64_t> opened_;
};

}  // namespace

void run_local_ranks(int64_t ranks, const std::function<void(Transport&)>& rank_main) {
  Hub hub;
  std::vector<std::exception_ptr> errors(static_cast<size_t>(ranks));
  const auto run = [&](int64_t rank) {
    try {
      LocalTransport transport(hub, rank, ranks);
      rank_main(transport);
    } catch (const PeerFailure&) {  // NOLINT(bugprone-empty-catch): the rank that failed has the cause.
    } catch (...) {
      errors[static_cast<size_t>(rank)] = std::current_exception();
      hub.abort();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int64_t rank = 1; rank < ranks; ++rank) threads.emplace_back(run, rank);
    run(0);
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace lockstep
