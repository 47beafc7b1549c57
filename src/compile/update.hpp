#pragma once

#include "compile/builder.hpp"
#include "compile/job.hpp"

namespace lockstep {

/// The buffers of each bucket's weights and, if the job's first task trains, of its optimizer's state.
std::vector<BucketState> reserve_state(ProgramBuilder& builder, const Job& job, const ZeroPlan& zero);

/// Appends the gradient's norm and the optimizer. `gradients` has each bucket's owned elements.
void lower_update(ProgramBuilder& builder, Routine& routine, const ZeroPlan& zero, const Optimizer& optimizer,
                  std::span<const View> gradients);

}  // namespace lockstep
