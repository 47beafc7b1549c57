// The only file that includes cudnn-frontend, which is slow to compile.
#include "backends/cuda/cudnn/frontend.hpp"

#include <cudnn_frontend.h>
#include <fmt/format.h>

#include "base/error.hpp"

namespace lockstep::cuda {

// NOLINTNEXTLINE(misc-use-anonymous-namespace): LOCKSTEP_CALL looks for it among the other overloads.
static void check(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) fail("{} failed: {}", call, cudnnGetErrorString(status));
}

namespace cudnn {
namespace {

namespace frontend = cudnn_frontend;
using frontend::graph::Tensor_attributes;
using gpu::FusedCall;

int64_t uid_of(size_t port) { return static_cast<int64_t>(port) + 1; }

/// For either pass. cuDNN counts a window as we do, with the query's own key.
template <class Attributes>
Attributes attributes_of(const FusedCall& call) {
  Attributes attributes;
  attributes.set_attn_scale(call.scale);
  if (call.mask == gpu::FixedMask::fading) attributes.set_diagonal_band_left_bound(1);
  if (call.mask != gpu::FixedMask::causal) return attributes;
  // In a square both alignments mean the same, and more engines support the first.
  const bool is_square = call.tensors[FusedCall::q].dims[2] == call.tensors[FusedCall::k].dims[2];
  attributes.set_diagonal_alignment(is_square ? frontend::DiagonalAlignment_t::TOP_LEFT
                                              : frontend::DiagonalAlignment_t::BOTTOM_RIGHT);
  attributes.set_diagonal_band_right_bound(0);
  if (call.window > 0) attributes.set_diagonal_band_left_bound(static_cast<int>(call.window));
  return attributes;
}

struct CallGraph {
  CallGraph(const FusedCall& call, int architecture) {
    using enum FusedCall::Port;
    graph.set_io_data_type(frontend::DataType_t::BFLOAT16)
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT)
        .set_sm_version(architecture);
    const size_t inputs = call.backward ? dq : out;
    for (size_t port = 0; port < inputs; ++port) {
      Tensor_attributes input;
      describe(input, call, port);
      tensors[port] = graph.tensor(input);
    }
    if (call.backward) {
      auto attributes = attributes_of<frontend::graph::SDPA_backward_attributes>(call);
      attributes.set_deterministic_algorithm(true);
      std::ranges::copy(graph.sdpa_backward(tensors[q], tensors[k], tensors[v], tensors[out], tensors[d_out],
                                            tensors[stats], attributes),
                        &tensors[dq]);
    } else {
      auto attributes = attributes_of<frontend::graph::SDPA_attributes>(call);
      attributes.set_generate_stats(true);
      std::ranges::copy(graph.sdpa(tensors[q], tensors[k], tensors[v], attributes), &tensors[out]);
    }
    for (size_t port = inputs; port < call.ports(); ++port)
      describe(tensors[port]->set_output(true), call, port);
  }

  static void describe(Tensor_attributes& tensor, const FusedCall& call, size_t port) {
    const auto& [dims, strides] = call.tensors[port];
    tensor.set_uid(uid_of(port))
        .set_name(fmt::format("port {}", port))
        .set_dim({dims.begin(), dims.end()})
        .set_stride({strides.begin(), strides.end()})
        .set_alignment(gpu::fused_alignment)
        .set_data_type(port == FusedCall::stats ? frontend::DataType_t::FLOAT
                                                : frontend::DataType_t::BFLOAT16);
  }

  /// A launch gives the addresses as an array, which spares it a map.
  frontend::error_t check_ports(size_t ports) const {
    std::vector<int64_t> uids;
    uids.reserve(ports);
    for (size_t port = 0; port < ports; ++port) uids.push_back(uid_of(port));
    if (graph.get_variant_pack_uids_sorted() == uids) return {frontend::error_code_t::OK, ""};
    return {frontend::error_code_t::INVALID_VARIANT_PACK, "its graph takes other tensors than it was given"};
  }

  frontend::graph::Graph graph;
  std::array<std::shared_ptr<Tensor_attributes>, FusedCall::most_ports> tensors;
};

class FrontendPlan final : public Plan {
 public:
  FrontendPlan(const FusedCall& call, int architecture, cudnnHandle_t handle)
      : call_graph_(call, architecture), handle_(handle), ports_(call.ports()) {}

  /// The heuristic's first engine that builds: none is timed, so every run takes the same.
  frontend::error_t build(bool bars_nondeterministic) {
    frontend::graph::Graph& graph = call_graph_.graph;
    frontend::error_t status = graph.validate();
    if (status.is_good()) status = graph.build_operation_graph(handle_);
    if (status.is_good()) status = graph.create_execution_plans({frontend::HeurMode_t::A});
    if (status.is_bad()) return status;
    if (bars_nondeterministic) graph.deselect_numeric_notes({frontend::NumericalNote_t::NONDETERMINISTIC});
    status = graph.check_support();
    if (status.is_good()) status = graph.build_plans(frontend::BuildPlanPolicy_t::HEURISTICS_CHOICE);
    if (status.is_good()) status = graph.get_workspace_size(workspace_bytes_);
    return status.is_good() ? call_graph_.check_ports(ports_) : status;
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Addresses& addresses, std::byte* workspace) const override {
    std::array<void*, FusedCall::most_ports> pointers{};
    std::ranges::copy(addresses, pointers.begin());
    frontend::error_t status =
        call_graph_.graph.execute(handle_, pointers.data(), static_cast<int>(ports_), workspace);
    if (status.is_bad())
      fail("cuDNN's attention failed: {}. Set LOCKSTEP_NO_CUDNN=1 to train without it.",
           status.get_message());
  }

 private:
  CallGraph call_graph_;
  cudnnHandle_t handle_;
  size_t ports_;
  int64_t workspace_bytes_ = 0;
};

class FrontendLibrary final : public Library {
 public:
  FrontendLibrary(int architecture, cudaStream_t stream) : architecture_(architecture) {
    cudnnHandle_t handle = nullptr;
    LOCKSTEP_CALL(cudnnCreate, &handle);
    handle_.reset(handle);
    LOCKSTEP_CALL(cudnnSetStream, handle, stream);
  }

  Built build(const FusedCall& call) override {
    Built built = build_with(call, true);
    // Where NVIDIA promises that the graph's own option gives equal bits, one engine serves with and without
    // it, and may bear the note for both.
    const bool option_suffices = call.backward && (architecture_ / 10 == 9 || architecture_ / 10 == 10);
    return built.plan || !option_suffices ? built : build_with(call, false);
  }

 private:
  Built build_with(const FusedCall& call, bool bars_nondeterministic) const {
    std::string reason;
    try {
      auto plan = std::make_shared<FrontendPlan>(call, architecture_, handle_.get());
      frontend::error_t status = plan->build(bars_nondeterministic);
      if (status.is_good()) return {std::move(plan)};
      reason = status.get_message();
    } catch (const std::runtime_error& error) {  // The frontend's older builders throw.
      reason = error.what();
    }
    return {nullptr, fmt::format("{} has no plan ({})", version(), reason.substr(0, reason.find('\n')))};
  }

  int architecture_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace

std::unique_ptr<Library> open_library(int architecture, cudaStream_t stream) {
  return std::make_unique<FrontendLibrary>(architecture, stream);
}

std::string version() {
  const size_t number = cudnnGetVersion();
  return fmt::format("cuDNN {}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

Validation validate(const FusedCall& call, int architecture) {
  CallGraph made(call, architecture);
  frontend::error_t status = made.graph.validate();
  if (status.is_bad()) return {status.get_message()};
  Validation validation;
  for (size_t port = 0; port < call.ports(); ++port) {
    std::ranges::copy(made.tensors[port]->get_dim(), validation.tensors[port].dims.begin());
    std::ranges::copy(made.tensors[port]->get_stride(), validation.tensors[port].strides.begin());
  }
  // Lowering transposes the keys in place, so it comes after their dims are read. It needs no handle.
  status = made.graph.build_operation_graph(nullptr);
  if (status.is_good()) status = made.graph.prepare_variant_pack_template();
  if (status.is_good()) status = made.check_ports(call.ports());
  if (status.is_bad()) validation.refusal = "it cannot be lowered: " + status.get_message();
  return validation;
}

}  // namespace cudnn
}  // namespace lockstep::cuda
