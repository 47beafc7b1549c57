#pragma once

#include <vector>

#include "train/jobs.hpp"

namespace lockstep {

struct KernelProfile {
  Signature signature;
  Stream stream = Stream::compute;
  int64_t launches = 0;  ///< In a step.
  double step_s = 0;     ///< All of them together: the median over the rounds.
};

struct StepProfile {
  std::vector<KernelProfile> kernels;  ///< Rank 0's, in order of first use.
  StepFlops flops;
  // One of each for every round. Rates are in FLOP/s.
  std::vector<double> step_s{};
  std::vector<double> product_rates{};
};

enum class ProductRate : uint8_t { measure, skip };

/// Times whole training steps on random weights and tokens. Each round is a few steps and then the product
/// rate on the same cores, so that both meet the same noise.
StepProfile profile_steps(const Settings& settings, const Model& model, const Platform& platform,
                          const Launcher& launcher, int rounds, ProductRate product_rate);

double median(std::vector<double> values);

}  // namespace lockstep
