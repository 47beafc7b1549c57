#include "backends/local/local.hpp"

#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#include "backends/collectives/linked_transport.hpp"
#include "backends/local/thread_link.hpp"
#include "base/error.hpp"

namespace lockstep {
namespace {

void run_ranks_as_threads(std::span<const int64_t> nodes, double seconds_per_byte,
                          const std::function<void(Transport&)>& rank_main) {
  const int64_t ranks = std::ssize(nodes);
  local::Hub hub(ranks, seconds_per_byte);
  std::vector<std::exception_ptr> errors(ranks);
  std::atomic<bool> interrupted = false;
  const auto guarded = [&](int64_t rank, const auto& work) {
    try {
      work();
    } catch (const PeerFailure&) {
      interrupted = true;
      hub.abort();
    } catch (...) {
      errors[rank] = std::current_exception();
      hub.abort();
    }
  };
  const auto run = [&](int64_t rank) {
    local::ThreadLink link(hub, rank);
    collectives::LinkedTransport transport(link, rank, nodes);
    rank_main(transport);
  };

  std::vector<std::jthread> threads;
  guarded(0, [&] {
    for (int64_t rank = 1; rank < ranks; ++rank) {
      try {
        threads.emplace_back([&, rank] { guarded(rank, [&] { run(rank); }); });
      } catch (const std::system_error& error) {
        fail("cannot start a thread for rank {} of {}: {}. Use fewer ranks.", rank, ranks, error.what());
      }
    }
    run(0);
  });
  threads.clear();

  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  if (interrupted) throw PeerFailure();
}

}  // namespace

void run_local_ranks(int64_t ranks, const std::function<void(Transport&)>& rank_main) {
  run_local_ranks_on(std::vector<int64_t>(ranks, 0), rank_main);
}

void run_local_ranks_on(std::span<const int64_t> nodes, const std::function<void(Transport&)>& rank_main) {
  run_ranks_as_threads(nodes, 0, rank_main);
}

void run_delayed_ranks(int64_t ranks, double bytes_per_s, const std::function<void(Transport&)>& rank_main) {
  LOCKSTEP_CHECK(bytes_per_s > 0, "a link cannot carry {} bytes a second", bytes_per_s);
  run_ranks_as_threads(std::vector<int64_t>(ranks, 0), 1 / bytes_per_s, rank_main);
}

}  // namespace lockstep
