#pragma once

#include <memory>
#include <vector>

#include "backends/collectives/sum.hpp"
#include "compile/transfers/collective_plan.hpp"
#include "runtime/transport.hpp"

namespace lockstep::collectives {

/// Runs one member's part of a plan on any communicator, through `exchange` alone.
class PlanRunner {
 public:
  PlanRunner(const transfers::CollectivePlan& plan, Communicator& communicator);

  /// In place. Each transfer is added by itself, so bf16 is rounded as often.
  void run(DType dtype, std::byte* buffer);

 private:
  struct OwnStep {
    transfers::Step outgoing;
    transfers::Step incoming;
    int64_t piece_bytes = 0;  ///< Transfers advance by this much at a time; all members agree on it.
    int64_t longest = 0;
  };

  void run_piece(const OwnStep& step, int64_t done, DType dtype, std::byte* buffer);

  Communicator& communicator_;
  std::vector<OwnStep> steps_;
  std::vector<Send> sends_;
  std::vector<Receive> receives_;
  std::unique_ptr<Staging> staging_ = std::make_unique_for_overwrite<Staging>();
};

}  // namespace lockstep::collectives
