#include "backends/collectives/batch.hpp"

#include "base/error.hpp"

namespace lockstep::collectives {

Batch::Batch(Link& link, Lane lane, int64_t rank, size_t ranks) : link_(link), lane_(lane), rank_(rank) {
  sends_.reserve(usual_transfers(ranks));
  receives_.reserve(usual_transfers(ranks));
}

void Batch::flush() {
  LOCKSTEP_CHECK(lane_ != Lane::sending || receives_.empty(), "the sending lane cannot receive");
  LOCKSTEP_CHECK(lane_ != Lane::receiving || sends_.empty(), "the receiving lane cannot send");
  // If this throws, so does every later one, and what stays queued is never read.
  link_.exchange(lane_, sends_, receives_);
  for (const Send& send : sends_) {
    if (send.to != rank_) sent_bytes_ += std::ssize(send.data);
  }
  sends_.clear();
  receives_.clear();
}

}  // namespace lockstep::collectives
