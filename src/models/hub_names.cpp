#include "models/hub_names.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/error.hpp"

namespace lockstep {
namespace {

class HubTensorList {
 public:
  explicit HubTensorList(const Graph& graph) {
    for (const Value& value : graph.values) {
      if (value.role == Role::parameter) unlisted_.emplace(value.name, &value);
    }
    for (const Node& node : graph.nodes) {
      if (!node.op.as<ops::RmsNorm>()) continue;
      for (const ValueId input : node.operands.inputs) read_by_norms_.insert(&graph.values[input]);
    }
  }

  void add_modules(std::string_view section, std::string_view prefix, const std::vector<HubName>& names) {
    for (const HubName& name : names) {
      for (const std::string_view kind : {"weight", "bias"}) add_tensor(section, prefix, name, kind);
    }
  }

  void add_experts(std::string_view section, std::string_view prefix, const HubExperts& names) {
    const Value* in = take(fmt::format("{}.experts_in.weight", section));
    const Value* out = take(fmt::format("{}.experts_out.weight", section));
    if (in == nullptr || out == nullptr) return;
    const int64_t experts = out->type.shape[Dim::expert];
    const int64_t hidden = out->type.shape[Dim::hidden];
    const int64_t ffn = out->type.shape[Dim::ffn];
    for (int64_t expert = 0; expert < experts; ++expert) {
      const auto add = [&](std::string_view matrix, std::vector<int64_t> shape, const Value& whole,
                           int64_t index) {
        tensors_.push_back({fmt::format("{}{}.{}.{}.weight", prefix, names.module, expert, matrix),
                            std::move(shape),
                            {{whole.name, ffn * hidden, index * ffn * hidden}}});
      };
      add(names.gate, {ffn, hidden}, *in, 2 * expert);
      add(names.up, {ffn, hidden}, *in, 2 * expert + 1);
      add(names.down, {hidden, ffn}, *out, expert);
    }
    if (names.routing_bias.empty()) return;
    tensors_.push_back({.name = fmt::format("{}{}", prefix, names.routing_bias),
                        .shape = {experts},
                        .parts = {{fmt::format("{}{}", section, port::routing_bias), experts}},
                        .stays_fp32 = true});
  }

  bool has(const std::string& parameter) const { return unlisted_.contains(parameter); }

  std::vector<HubTensor> finish() && {
    LOCKSTEP_CHECK(unlisted_.empty(), "{} has no Hugging Face name", unlisted_.begin()->first);
    return std::move(tensors_);
  }

 private:
  const Value* take(const std::string& parameter) {
    const auto entry = unlisted_.extract(parameter);
    return entry ? entry.mapped() : nullptr;
  }

  /// A matrix reads its last dimension, or else all that follow the `hidden` that it writes.
  static int64_t columns_of(const Shape& shape) {
    return shape.begin()->dim == Dim::hidden ? shape.without(Dim::hidden).elements()
                                             : (shape.end() - 1)->size;
  }

  void add_tensor(std::string_view section, std::string_view prefix, const HubName& name,
                  std::string_view kind) {
    HubTensor tensor{fmt::format("{}{}.{}", prefix, name.theirs, kind), {0}, {}};
    for (const std::string_view layer : name.ours) {
      const Value* value = take(fmt::format("{}.{}.{}", section, layer, kind));
      if (value == nullptr) return;
      const Shape& shape = value->type.shape;
      // The shape cannot tell: a bias, or a norm's weight, may span several dimensions of the heads.
      const bool is_matrix = kind == "weight" && !read_by_norms_.contains(value);
      if (is_matrix) tensor.shape.resize(2, columns_of(shape));
      tensor.shape[0] += shape.elements() / (is_matrix ? tensor.shape[1] : 1);
      tensor.parts.push_back(
          {value->name,
           (name.form == HubName::Form::by_head ? shape.without(Dim::kv_heads) : shape).elements()});
    }
    tensor.transposed = name.form == HubName::Form::transposed && tensor.shape.size() == 2;
    if (tensor.transposed) std::swap(tensor.shape[0], tensor.shape[1]);
    tensors_.push_back(std::move(tensor));
  }

  std::map<std::string, const Value*> unlisted_;
  std::set<const Value*> read_by_norms_;
  std::vector<HubTensor> tensors_;
};

}  // namespace

std::vector<HubTensor> hub_tensors_of(const Graph& graph, const HubNames& names) {
  HubTensorList list(graph);
  const bool tied = !list.has("head.logits.weight");
  list.add_modules(graph.sections.front(), "", names.embedding);
  for (size_t section = 1; section + 1 < graph.sections.size(); ++section) {
    const std::string prefix = fmt::format("{}.{}.", names.layer_prefix, section - 1);
    list.add_modules(graph.sections[section], prefix, names.layer);
    if (names.experts) list.add_experts(graph.sections[section], prefix, *names.experts);
  }
  list.add_modules(graph.sections.back(), "", names.head);
  list.add_modules(graph.sections.back(), "", {{{"logits"}, "lm_head"}});
  std::vector<HubTensor> tensors = std::move(list).finish();
  if (tied) tensors.front().tied_name = "lm_head.weight";
  return tensors;
}

}  // namespace lockstep
