#pragma once

#include <map>
#include <string>
#include <vector>

#include "compile/shard.hpp"
#include "compile/zero.hpp"

namespace lockstep {

/// All that is known about one logical parameter, as one rank sees it. Initialisation, reductions, the
/// optimizer and checkpoints read this, and never work it out again.
struct ParameterRecord {
  std::string name;
  Learning learning;
  Distribution distribution;                   ///< Of the weights that the ops read.
  std::vector<Placement> gradient_placements;  ///< Before any reduction. Empty where nothing is trained.
  std::vector<size_t> sections;                ///< Those that use it: two for a tied embedding.
  size_t bucket = 0;
  Range elements{};  ///< Its held part, row-major, within the bucket.
};

/// The parameters of the same sections, end to end and without padding: the unit that is reduced,
/// gathered and updated. Weights, gradients, masters and moments all have this one layout.
struct Bucket {
  std::string name;
  std::vector<size_t> parameters{};
  int64_t elements = 0;
  int64_t decayed_elements = 0;  ///< Parameters with weight decay come first.
  Range owned{};                 ///< The elements whose master and moments this rank keeps and updates.
  Range reported{};              ///< The owned elements that this rank, of all that own them, saves.
};

class ParameterTable {
 public:
  ParameterTable() = default;
  ParameterTable(const ShardedGraph& sharded, const Mesh& mesh, const ZeroPlan& zero, int64_t rank);

  const std::vector<ParameterRecord>& records() const { return records_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  const ParameterRecord& operator[](std::string_view name) const;
  /// The weights' element type.
  DType dtype() const { return dtype_; }
  /// The elements of the whole model.
  int64_t logical_elements() const;

 private:
  void fill_buckets(const Graph& graph);

  std::vector<ParameterRecord> records_;
  std::vector<Bucket> buckets_;
  std::map<std::string, size_t, std::less<>> by_name_;
  DType dtype_ = DType::fp32;
};

}  // namespace lockstep
