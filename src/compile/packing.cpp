#include "compile/packing.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace lockstep {
namespace {

/// A best-fit allocator that hands out offsets.
class OffsetHeap {
 public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      top_ += bytes;
      peak_ = std::max(peak_, top_);
      return top_ - bytes;
    }
    const auto [size, offset] = *fit;
    remove(by_offset_.find(offset));
    if (size > bytes) insert({offset + bytes, offset + size});
    return offset;
  }

  void give_back(Range hole) {
    if (const auto after = by_offset_.find(hole.end); after != by_offset_.end()) hole.end = remove(after).end;
    if (const auto next = by_offset_.lower_bound(hole.begin);
        next != by_offset_.begin() && std::prev(next)->second == hole.begin) {
      hole.begin = remove(std::prev(next)).begin;
    }
    if (hole.end == top_) {
      top_ = hole.begin;
    } else {
      insert(hole);
    }
  }

  int64_t peak() const { return peak_; }

 private:
  void insert(Range hole) {
    by_offset_[hole.begin] = hole.end;
    by_size_.emplace(hole.size(), hole.begin);
  }

  Range remove(std::map<int64_t, int64_t>::iterator entry) {
    const Range hole{entry->first, entry->second};
    by_size_.erase({hole.size(), hole.begin});
    by_offset_.erase(entry);
    return hole;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
  int64_t peak_ = 0;
};

}  // namespace

Packing pack(std::span<const Lifetime> lifetimes) {
  // At one time, deaths come before births; and of those born together the longest-lived goes first, so
  // that the holes left by the others are contiguous.
  std::vector<std::tuple<int64_t, bool, int64_t, size_t>> events;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    const auto [bytes, time] = lifetimes[i];
    if (bytes == 0 || time.empty()) continue;
    events.emplace_back(time.begin, true, -time.end, i);
    events.emplace_back(time.end, false, 0, i);
  }
  std::ranges::sort(events);

  OffsetHeap heap;
  std::vector<int64_t> offsets(lifetimes.size());
  for (const auto& [time, is_birth, order, i] : events) {
    const int64_t bytes = round_up(lifetimes[i].bytes, buffer_alignment);
    if (is_birth) {
      offsets[i] = heap.take(bytes);
    } else {
      heap.give_back({offsets[i], offsets[i] + bytes});
    }
  }
  return {std::move(offsets), heap.peak()};
}

}  // namespace lockstep
