#include "compile/parameters.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {

ParameterTable::ParameterTable(const ShardedGraph& sharded, const Mesh& mesh, const ZeroPlan& zero,
                               int64_t rank) {
  const Graph& graph = sharded.graph;
  // In order of first use, which puts the weights of one product side by side.
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.operands.inputs) {
      const Value& value = graph.values[id];
      if (value.role != Role::parameter) continue;
      const auto [entry, is_new] = by_name_.try_emplace(value.name, records_.size());
      if (is_new) records_.push_back({value.name, value.learning, sharded.distributions[id], {}, {}});
      std::vector<size_t>& sections = records_[entry->second].sections;
      if (std::ranges::count(sections, node.section) == 0) sections.push_back(node.section);
      dtype_ = value.type.dtype;
    }
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (graph.values[id].role != Role::gradient) continue;
    records_[by_name_.at(graph.values[id].name)].gradient_placements = sharded.distributions[id].placements;
  }
  fill_buckets(graph);
  for (Bucket& bucket : buckets_) {
    bucket.owned = part_of({0, bucket.elements}, zero.shards.size, mesh.coordinate(rank, zero.shards));
    bucket.reported = part_of(bucket.owned, zero.replicas.size, mesh.coordinate(rank, zero.replicas));
  }
}

void ParameterTable::fill_buckets(const Graph& graph) {
  std::map<std::vector<size_t>, size_t> by_sections;
  for (size_t index = 0; index < records_.size(); ++index) {
    ParameterRecord& record = records_[index];
    const auto [entry, is_new] = by_sections.try_emplace(record.sections, buckets_.size());
    if (is_new) {
      std::string name;
      for (const size_t section : record.sections)
        name += (name.empty() ? "" : "+") + graph.sections[section];
      buckets_.push_back({name});
    }
    record.bucket = entry->second;
    buckets_[record.bucket].parameters.push_back(index);
  }
  for (Bucket& bucket : buckets_) {
    std::ranges::stable_partition(bucket.parameters,
                                  [&](size_t index) { return records_[index].learning.decays; });
    for (const size_t index : bucket.parameters) {
      ParameterRecord& record = records_[index];
      record.elements = {bucket.elements, bucket.elements + record.distribution.held_elements()};
      bucket.elements = record.elements.end;
      if (record.learning.decays) bucket.decayed_elements = bucket.elements;
    }
  }
}

const ParameterRecord& ParameterTable::operator[](std::string_view name) const {
  const auto found = by_name_.find(name);
  LOCKSTEP_CHECK(found != by_name_.end(), "there is no parameter {}", name);
  return records_[found->second];
}

int64_t ParameterTable::logical_elements() const {
  int64_t elements = 0;
  for (const ParameterRecord& record : records_) elements += record.distribution.logical.elements();
  return elements;
}

}  // namespace lockstep
