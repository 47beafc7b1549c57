#include "backends/collectives/plan_runner.hpp"

#include <algorithm>

namespace lockstep::collectives {

using transfers::Transfer;

PlanRunner::PlanRunner(const transfers::CollectivePlan& plan, Communicator& communicator)
    : communicator_(communicator) {
  for (const transfers::Step& step : plan) {
    OwnStep own;
    std::vector<int64_t> addends(communicator.members());
    for (const Transfer& transfer : step) {
      if (transfer.from == communicator.member()) own.outgoing.push_back(transfer);
      if (transfer.to == communicator.member()) own.incoming.push_back(transfer);
      if (transfer.adds) ++addends[transfer.to];
      own.longest = std::max(own.longest, transfer.bytes.size());
    }
    own.piece_bytes = staging_piece_bytes(std::ranges::max(addends));
    sends_.reserve(own.outgoing.size());
    receives_.reserve(own.incoming.size());
    steps_.push_back(std::move(own));
  }
}

void PlanRunner::run(DType dtype, std::byte* buffer) {
  for (const OwnStep& step : steps_) {
    for (int64_t done = 0; done < step.longest; done += step.piece_bytes)
      run_piece(step, done, dtype, buffer);
  }
}

void PlanRunner::run_piece(const OwnStep& step, int64_t done, DType dtype, std::byte* buffer) {
  const auto piece_of = [&](const Transfer& transfer) {
    const auto [begin, end] = transfer.bytes;
    return std::span(buffer + std::min(begin + done, end),
                     buffer + std::min(begin + done + step.piece_bytes, end));
  };
  sends_.clear();
  receives_.clear();
  for (const Transfer& transfer : step.outgoing) sends_.push_back({transfer.to, piece_of(transfer)});
  std::byte* room = staging_->data();
  for (const Transfer& transfer : step.incoming) {
    const std::span piece = piece_of(transfer);
    receives_.push_back({transfer.from, transfer.adds ? std::span(room, piece.size()) : piece});
    if (transfer.adds) room += step.piece_bytes;
  }
  communicator_.exchange(sends_, receives_);
  for (size_t i = 0; i < step.incoming.size(); ++i) {
    if (!step.incoming[i].adds) continue;
    const std::span piece = piece_of(step.incoming[i]);
    sum(dtype, std::array<const std::byte*, 2>{piece.data(), receives_[i].data.data()}, piece);
  }
}

}  // namespace lockstep::collectives
