#pragma once

#include <fmt/ranges.h>

#include <cstdlib>

#include "models/families/families.hpp"
#include "train/workshop.hpp"

namespace lockstep::testing {

/// `make test-layouts` asks for all of them.
inline uint64_t cases(uint64_t quick, uint64_t all) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets it.
  return std::getenv("LOCKSTEP_ALL_LAYOUTS") != nullptr ? all : quick;
}

/// A model and a layout that fit each other, with sizes that are as often odd as even. If it `fills`, dp
/// takes the ranks that are left.
class RandomRun {
 public:
  RandomRun(uint64_t seed, int64_t most_ranks, bool fills = false) : random_(seed, "run") {
    // Each axis takes its turn at what the others have left.
    std::array<int64_t, 4> degrees{};
    const int64_t first = below(4);
    for (int64_t i = 0; i < 4; ++i) {
      const int64_t degree = degrees[static_cast<size_t>((first + i) % 4)] =
          1 + below(std::min(most_ranks, one_of<int64_t>({2, 4, 8, 12})));
      most_ranks /= degree;
    }
    if (fills) degrees.back() *= most_ranks;
    const auto [tp, cp, pp, dp] = degrees;
    const int64_t stages = choose_pipeline(pp);
    const bool sp = below(2) == 0;
    const int64_t micro_batch = 1 + below(2);
    std::vector<std::string> order{"tp", "cp", "pp", "dp"};
    for (size_t i = 1; i < order.size(); ++i)
      std::swap(order[i], order[static_cast<size_t>(below(static_cast<int64_t>(i) + 1))]);
    add(layout, {{"parallel.tp", tp},
                 {"parallel.cp", cp},
                 {"parallel.dp", dp},
                 {"parallel.sp", sp},
                 {"parallel.order", order},
                 {"parallel.zero", below(4)},
                 {"parallel.zero_group", divisor_of(dp * cp)},
                 {"parallel.keep_weights", below(4) == 0},
                 {"parallel.keep_gradients", below(4) == 0},
                 {"train.micro_batch", micro_batch},
                 {"train.recompute", one_of({"none", "selective", "full"})},
                 {"train.recompute_every", 1 + below(3)},
                 {"train.attention", one_of({"flash", "flash", "materialized"})}});
    add(recipe, {{"data.seq_len", cp * (sp ? tp : 1) + below(9)},
                 {"train.global_batch", dp * micro_batch * (least_micro_batches_ + below(pp + 2))},
                 {"data.mask_documents", below(2) == 0},
                 {"train.exact", below(4) == 0}});
    choose_model(tp, std::max<int64_t>(1, stages - 2) + below(3), dp * cp);
  }

  int64_t below(int64_t limit) {
    return static_cast<int64_t>(random_.bits(drawn_++) % static_cast<uint64_t>(limit));
  }
  template <class T>
  T one_of(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }
  std::string describe() const {
    return fmt::format("{}\n{}\n{}", config.dump(), fmt::join(recipe, " "), fmt::join(layout, " "));
  }

  /// Gives the shop this model, and some records with masked labels. Returns the recipe that reads them.
  Sets prepare(const Workshop& shop) {
    shop.folder.write("config.json", config.dump());
    std::string records;
    for (int record = 0; record < 12; ++record) {
      std::vector<int64_t> ids(static_cast<size_t>(2 + below(12)));
      std::ranges::generate(ids, [&] { return below(config["vocab_size"]); });
      std::vector<int64_t> labels = ids;
      labels[static_cast<size_t>(below(std::ssize(ids)))] = -100;
      records += Json{{"input_ids", ids}, {"labels", labels}}.dump() + "\n";
    }
    shop.folder.write("ids.jsonl", records);
    return recipe + Sets{shop.set_path("data.train", "ids.jsonl"),
                         shop.set_path("data.validation", "ids.jsonl"), "eval.samples=5"};
  }

  Json config;
  Sets recipe;
  Sets layout;

 private:
  static void add(Sets& sets, const Json& keys) {
    for (const auto& [key, value] : keys.items()) sets.push_back(key + "=" + value.dump());
  }

  int64_t divisor_of(int64_t number) {
    int64_t divisor = 1 + below(number);
    while (number % divisor != 0) ++divisor;
    return divisor;
  }

  int64_t choose_pipeline(int64_t pp) {
    PipelineShape shape{schedule_kinds[static_cast<size_t>(below(std::ssize(schedule_kinds)))], pp,
                        1 + below(3)};
    if (objection_to(shape, 2)) shape.kind = ScheduleKind::dualpipe_v;
    if (objection_to(shape, 1)) least_micro_batches_ = 2;
    add(layout, {{"parallel.pp", pp},
                 {"parallel.schedule", name_of(shape.kind)},
                 {"parallel.stages_per_rank", shape.stages_per_rank}});
    return stage_count(shape);
  }

  void choose_model(int64_t tp, int64_t layers, int64_t token_ranks) {
    const std::string family(families[static_cast<size_t>(below(std::ssize(families)))].model_type);
    const bool shares_heads = family != "gpt2" && family != "deepseek_v3";
    const int64_t kv_heads = shares_heads && below(2) == 0 ? divisor_of(tp) : tp * (1 + below(2));
    const int64_t heads = std::max(tp, kv_heads) * (shares_heads ? 1 + below(2) : 1);
    // A family passes over the fields of the others.
    config = {{"model_type", family},
              {"num_hidden_layers", layers},
              {"num_attention_heads", heads},
              {"num_key_value_heads", kv_heads},
              {"hidden_size", heads * ceil_div(7 + below(6), heads)},
              {"head_dim", 4 + 2 * below(2)},
              {"intermediate_size", 1 + below(20)},
              {"n_inner", 1 + below(20)},
              {"vocab_size", one_of({5, 23, 40})},
              {"max_position_embeddings", 256},
              {"tie_word_embeddings", below(2) == 0},
              {"attention_dropout", one_of({0.0, 0.2})},
              {"attention_bias", below(2) == 0},
              {"mlp_bias", below(2) == 0},
              {"pad_token_id", below(5)},
              {"use_sliding_window", true},
              {"max_window_layers", 1},
              {"sliding_window", family == "llama" || below(2) == 0 ? Json() : Json(1 + below(6))},
              {"query_pre_attn_scalar", 3},
              {"attn_logit_softcapping", 0.5},
              {"final_logit_softcapping", 2},
              {"clip_qkv", 0.9},
              {"q_lora_rank", below(2) == 0 ? Json() : Json(5)},
              {"kv_lora_rank", 6},
              {"qk_nope_head_dim", 3},
              {"qk_rope_head_dim", 4},
              {"v_head_dim", 5},
              // OLMo 2 normalises the small output of each branch. With a small eps every layer then
              // magnifies rounding, until one rank's results depend on its own order of summing.
              {"rms_norm_eps", family == "olmo2" ? 0.3 : 1e-3},
              {"initializer_range", 0.2}};
    if (family == "gemma2" && config["sliding_window"].is_null()) config.erase("sliding_window");
    if (family == "mixtral" || family == "qwen3_moe" || family == "deepseek_v3")
      choose_experts(layers, token_ranks, tp);
  }

  void choose_experts(int64_t layers, int64_t token_ranks, int64_t tp) {
    const int64_t ep = divisor_of(token_ranks);
    // A multiple of tp lets sequence parallelism fold them.
    const int64_t experts = ep * (ep == 1 ? 2 + below(3) : one_of<int64_t>({1, 2, 3, tp, tp, 2 * tp}));
    const int64_t clusters = experts % 2 == 0 && experts >= 4 ? 2 : 1;
    config.update({{"num_local_experts", experts},
                   {"n_routed_experts", experts},
                   {"num_experts_per_tok", 1 + below(std::min<int64_t>(experts / clusters, 3))},
                   {"moe_intermediate_size", 1 + below(12)},
                   {"norm_topk_prob", below(2) == 0},
                   {"n_group", clusters},
                   {"topk_group", 1},
                   {"decoder_sparse_step", layers > 1 ? 1 + below(2) : 1},
                   {"first_k_dense_replace", below(layers)}});
    add(layout, {{"parallel.ep", ep}});
    add(recipe, {{"optimizer.balance_loss", one_of({0.0, 0.1})},
                 {"optimizer.balance_bias_rate", one_of({0.0, 0.01})}});
  }

  RandomStream random_;
  uint64_t drawn_ = 0;
  int64_t least_micro_batches_ = 1;
};

}  // namespace lockstep::testing
