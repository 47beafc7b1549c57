#include "backends/cpu/trial.hpp"

namespace lockstep::cpu::testing {

std::vector<Case> materialized_cases(const Case& attention) {
  struct Parts {
    explicit Parts(const Example& flash)
        : scale(flash.op.as<ops::Attention>()->scale),
          q(flash.inputs[0]),
          k(flash.inputs[1]),
          v(flash.inputs[2]),
          scores{ops::Scores{{}, scale}, {q, k, flash.inputs[3], flash.inputs[4]}},
          p{scores.op.infer(std::vector{q.type, k.type, flash.inputs[3].type, flash.inputs[4].type})[0]} {}

    float scale;
    Given q, k, v;
    Example scores;
    Given p;  ///< Any numbers will do.
  };
  const auto derived = [&](const std::string& name, Example (*make)(const Parts&)) {
    return Case{name + attention.name,
                [make, flash = attention.make](DType dtype) { return make(Parts(flash(dtype))); }};
  };
  return {
      derived("scores_", [](const Parts& parts) { return parts.scores; }),
      derived("scores_grad_",
              [](const Parts& parts) {
                return Example{ops::ScoresGrad{{}, parts.scale}, {parts.q, parts.k, parts.p, parts.p}};
              }),
      derived("mix_", [](const Parts& parts) { return Example{ops::Mix{}, {parts.p, parts.v}}; }),
      derived("mix_grad_",
              [](const Parts& parts) {
                const Given d_out{ops::Mix{}.infer(std::vector{parts.p.type, parts.v.type})[0]};
                return Example{ops::MixGrad{}, {parts.p, parts.v, d_out}};
              }),
  };
}

}  // namespace lockstep::cpu::testing
