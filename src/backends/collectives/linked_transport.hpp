#pragma once

#include <memory>
#include <vector>

#include "backends/collectives/link.hpp"
#include "backends/collectives/sum.hpp"

namespace lockstep::collectives {

/// A whole transport made from a link. Its groups take turns, so they share its lists and its staging room.
class LinkedTransport final : public Transport {
 public:
  /// `nodes` has an entry for each rank. It and the link must outlive this.
  LinkedTransport(Link& link, int64_t rank, std::span<const int64_t> nodes);

  int64_t rank() const override { return rank_; }
  int64_t ranks() const override { return std::ssize(nodes_); }
  int64_t node_of(int64_t rank) const override { return nodes_[rank]; }
  std::unique_ptr<Communicator> open(std::span<const int64_t> members) override;
  int64_t sent_bytes() const override { return sent_bytes_; }
  void abort() override { link_.abort(); }

  void queue(Send send) { sends_.push_back(send); }
  void queue(Receive receive) { receives_.push_back(receive); }
  /// Runs the queued transfers together.
  void flush();
  std::byte* staging() { return staging_->data(); }

 private:
  Link& link_;
  int64_t rank_;
  std::span<const int64_t> nodes_;
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
  std::unique_ptr<Staging> staging_;
  int64_t sent_bytes_ = 0;
};

}  // namespace lockstep::collectives
