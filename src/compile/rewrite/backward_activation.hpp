#pragma once

#include "graph/graph.hpp"

namespace lockstep {

/// After differentiation: each gated activation's gradient op also stores the activation, whose curve it
/// evaluates anyway. W reads that copy, so the one from F is not kept.
Graph activate_in_backward(Graph graph);

}  // namespace lockstep
