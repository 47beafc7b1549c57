#pragma once

#include "compile/builder.hpp"
#include "compile/job.hpp"

// The life of a bucket, from its cleared gradients to its updated weights.

namespace lockstep {

std::vector<BucketState> reserve_state(ProgramBuilder& builder, const std::optional<Optimizer>& optimizer);
BufferId gradient_buffer(ProgramBuilder& builder, size_t bucket);

Call clear_gradients(ProgramBuilder& builder, size_t bucket);
/// Appends the sums that the parameters' records show to be owed, if any are.
void reduce_gradients(ProgramBuilder& builder, size_t bucket, Routine& routine);
/// Appends the gradient's norm and the optimizer.
void lower_update(ProgramBuilder& builder, const Optimizer& optimizer, Routine& routine);

}  // namespace lockstep
