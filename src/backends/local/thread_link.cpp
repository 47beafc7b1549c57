#include "backends/local/thread_link.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace lockstep::local {

Hub::Hub(int64_t ranks) : seats(ranks) {
  for (Seat& seat : seats) seat.inbox.resize(ranks);
}

void Hub::abort() {
  const std::lock_guard lock(mutex);
  if (std::exchange(aborted, true)) return;
  for (Seat& seat : seats) seat.changed.notify_one();
}

ThreadLink::ThreadLink(Hub& hub, int64_t rank) : hub_(hub), rank_(rank), seat_(hub.seats[rank]) {
  const size_t transfers = collectives::usual_transfers(hub.seats.size());
  parcels_.reserve(transfers);
  awaited_.reserve(transfers);
  deliveries_.reserve(transfers);
}

void ThreadLink::exchange(std::span<const Send> sends, std::span<const Receive> receives) {
  std::unique_lock lock(hub_.mutex);
  if (hub_.aborted) throw PeerFailure();
  awaited_.assign(receives.begin(), receives.end());
  deliveries_.reserve(receives.size());
  post(sends);
  while (!awaited_.empty() || seat_.undelivered > 0) {
    if (hub_.aborted) {
      // Nobody looks in an inbox again, but a copy that has begun needs its source.
      seat_.changed.wait(lock, [&] { return seat_.being_read == 0; });
      throw PeerFailure();
    }
    claim();
    if (deliveries_.empty()) {
      seat_.changed.wait(lock);
    } else {
      deliver(lock);
    }
  }
}

void ThreadLink::post(std::span<const Send> sends) {
  parcels_.resize(sends.size());
  seat_.undelivered = std::ssize(sends);
  // Last first, since each goes to the front. The previous exchange left none behind.
  for (size_t i = sends.size(); i-- > 0;) {
    Hub::Seat& receiver = hub_.seats[sends[i].to];
    parcels_[i] = {sends[i].data, std::exchange(receiver.inbox[rank_], &parcels_[i])};
    receiver.changed.notify_one();
  }
}

void ThreadLink::claim() {
  size_t kept = 0;
  for (const Receive receive : awaited_) {
    Parcel*& parcel = seat_.inbox[receive.from];
    if (!parcel) {
      awaited_[kept++] = receive;
      continue;
    }
    LOCKSTEP_CHECK(parcel->data.size() == receive.data.size(),
                   "rank {} sent {} bytes, and rank {} expected {}", receive.from, parcel->data.size(), rank_,
                   receive.data.size());
    deliveries_.push_back({receive, parcel->data.data()});
    ++hub_.seats[receive.from].being_read;
    parcel = parcel->next;
  }
  awaited_.resize(kept);
}

void ThreadLink::deliver(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  for (const auto& [receive, source] : deliveries_)
    std::copy_n(source, receive.data.size(), receive.data.data());
  lock.lock();
  for (const Delivery& delivery : deliveries_) {
    Hub::Seat& sender = hub_.seats[delivery.receive.from];
    --sender.being_read;
    if (--sender.undelivered == 0 || hub_.aborted) sender.changed.notify_one();
  }
  deliveries_.clear();
}

}  // namespace lockstep::local
