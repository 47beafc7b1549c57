#include "compile/zero.hpp"

namespace lockstep {

ZeroPlan::ZeroPlan(const Zero& zero, const Mesh& mesh) : Zero(zero), tokens(mesh.along("dp", {Axis::dp})) {
  if (group == 0) group = tokens.size;
  if (stage == 0) group = 1;
  if (group == 1) stage = 0;
  shards = group == tokens.size ? tokens : tokens.inner("shards", group);
  replicas = group == 1 ? tokens : tokens.outer("replicas", group);
}

}  // namespace lockstep
