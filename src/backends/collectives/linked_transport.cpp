#include "backends/collectives/linked_transport.hpp"

#include "backends/collectives/group.hpp"

namespace lockstep::collectives {

LinkedTransport::LinkedTransport(Link& link, int64_t rank, std::span<const int64_t> nodes)
    : link_(link), rank_(rank), nodes_(nodes), staging_(std::make_unique_for_overwrite<Staging>()) {
  sends_.reserve(usual_transfers(nodes.size()));
  receives_.reserve(usual_transfers(nodes.size()));
}

std::unique_ptr<Communicator> LinkedTransport::open(std::span<const int64_t> members) {
  return std::make_unique<Group>(*this, members);
}

void LinkedTransport::flush() {
  // If this throws, so does every later one, and what stays queued is never read.
  link_.exchange(sends_, receives_);
  for (const Send& send : sends_) {
    if (send.to != rank_) sent_bytes_ += std::ssize(send.data);
  }
  sends_.clear();
  receives_.clear();
}

}  // namespace lockstep::collectives
