#include "backends/cpu/products/onednn.hpp"

#include <array>
#include <map>

#include "backends/cpu/products/onednn_matmul.hpp"

namespace lockstep::cpu {
namespace {

// The fast implementation of oneDNN 2.6 (brgemm) takes only dense operands. Others would silently go to one
// that packs them again, and allocates, on every call.
class OneDnnMultiplier final : public Multiplier {
 public:
  OneDnnMultiplier(DType dtype, int threads) : Multiplier(onednn_format(dtype)) {
    for (int thread = 0; thread < threads; ++thread) streams_.emplace_back(engine_);
  }

  void expect(const ProductShape& shape) override {
    if (compiled_.contains(shape)) return;
    const auto plan = plan_tile(engine_, format().dtype, shape);
    Compiled compiled{dnnl::matmul(plan), static_cast<int64_t>(plan.scratchpad_desc().get_size()), {}};
    const auto unbound = [&](const dnnl::memory::desc& layout) {
      return dnnl::memory(layout, engine_, nullptr);
    };
    compiled.operands.resize(streams_.size());
    for (Memories& operands : compiled.operands) {
      operands = {unbound(plan.src_desc()), unbound(plan.weights_desc()), unbound(plan.dst_desc()),
                  unbound(plan.scratchpad_desc())};
    }
    compiled_.emplace(shape, std::move(compiled));
  }

 private:
  static constexpr std::array roles{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD};
  using Memories = std::array<dnnl::memory, roles.size()>;
  struct Compiled {
    dnnl::matmul primitive;
    int64_t scratchpad_bytes;
    std::vector<Memories> operands;  ///< For each thread.
  };

  // The C interface, because the C++ one builds a map of the arguments for each call.
  void run(const Matrix& a, const Panels& b, const Matrix& c, bool /*adds*/, Scratch scratch,
           Lookahead& /*ahead*/) const override {
    const auto found = compiled_.find({c.rows, c.columns, b.depth});
    LOCKSTEP_CHECK(found != compiled_.end(), "an unexpected tile, {} x {} x {}", c.rows, c.columns, b.depth);
    const Compiled& compiled = found->second;
    const auto thread = static_cast<size_t>(scratch.thread());
    const std::array addresses{a.data, b.data, c.data, scratch.take(compiled.scratchpad_bytes)};
    const size_t count = compiled.scratchpad_bytes > 0 ? roles.size() : roles.size() - 1;
    std::array<dnnl_exec_arg_t, roles.size()> arguments{};
    for (size_t i = 0; i < count; ++i) {
      compiled.operands[thread][i].set_data_handle(addresses[i]);
      arguments[i] = {roles[i], compiled.operands[thread][i].get()};
    }
    const dnnl_status_t status = dnnl_primitive_execute(compiled.primitive.get(), streams_[thread].get(),
                                                        static_cast<int>(count), arguments.data());
    LOCKSTEP_CHECK(status == dnnl_success, "oneDNN's product ended with status {}", static_cast<int>(status));
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::vector<dnnl::stream> streams_;
  std::map<ProductShape, Compiled> compiled_;
};

bool onednn_uses(dnnl::cpu_isa instructions) {
  // Each instruction set's number has the bits of those that it includes.
  const auto needed = static_cast<unsigned>(instructions);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

}  // namespace

std::string onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

bool onednn_is_native(DType dtype) {
  return onednn_uses(dtype == DType::bf16 ? dnnl::cpu_isa::avx512_core_bf16 : dnnl::cpu_isa::avx512_core);
}

bool onednn_has_amx() { return onednn_uses(dnnl::cpu_isa::avx512_core_amx); }

// Both factors of a cell together take 576 KiB, and AVX-512 comes with 1 MiB of second-level cache.
TileFormat onednn_format(DType dtype) {
  return {dtype, 64, true, {128, 256, dtype == DType::bf16 ? 768 : 384}};
}

std::unique_ptr<Multiplier> make_onednn_multiplier(DType dtype, int threads) {
  return std::make_unique<OneDnnMultiplier>(dtype, threads);
}

}  // namespace lockstep::cpu
