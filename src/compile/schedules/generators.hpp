#pragma once

#include "compile/schedules/schedule.hpp"

namespace lockstep::schedules {

/// One rank's place in a pipeline.
struct Seat {
  int64_t rank;
  int64_t ranks;
  int64_t stages;
  int64_t micro_batches;

  int64_t later_ranks() const { return ranks - 1 - rank; }
};

using Generator = std::vector<Action> (*)(const Seat&);

// straight.cpp: rank r holds stage r.
std::vector<Action> gpipe(const Seat& seat);
std::vector<Action> one_f_one_b(const Seat& seat);
std::vector<Action> zb_h1(const Seat& seat);
std::vector<Action> zb_h2(const Seat& seat);

// looped.cpp: rank r holds stages r, r + ranks, r + 2 ranks, ...
std::vector<Action> interleaved(const Seat& seat);
std::vector<Action> looped_forwards(const Seat& seat);

// folded.cpp: rank r holds stages r and stages - 1 - r.
std::vector<Action> zb_v(const Seat& seat);
std::vector<Action> dualpipe(const Seat& seat);
std::vector<Action> dualpipe_v(const Seat& seat);
std::vector<Action> v_forwards(const Seat& seat);

}  // namespace lockstep::schedules
