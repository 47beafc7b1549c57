#include "compile/lifetimes.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace lockstep {
namespace {

constexpr Placement in_shards = Placement::split(Dim::element);

/// The uses of a bucket that have equal `key`s share a window. So do uses with no other bucket's between
/// them, if `join_neighbours`.
template <class Key>
Windows find_windows(std::span<const BucketUse> uses, std::vector<size_t> BucketUse::* buckets, Key key,
                     bool join_neighbours) {
  Windows windows;
  std::map<std::pair<size_t, int64_t>, size_t> by_key;
  std::map<size_t, size_t> previous;  // The windows of the latest use that had any, by bucket.
  for (int64_t index = 0; const BucketUse& use : uses) {
    std::map<size_t, size_t> current;
    for (const size_t bucket : use.*buckets) {
      const size_t fresh =
          join_neighbours && previous.contains(bucket) ? previous[bucket] : windows.list.size();
      const size_t window = by_key.try_emplace({bucket, key(use)}, fresh).first->second;
      if (window == windows.list.size()) windows.list.push_back({bucket, {index, index}});
      windows.list[window].uses.end = index + 1;
      windows.index[{bucket, index}] = current[bucket] = window;
    }
    if (!current.empty()) previous = std::move(current);
    ++index;
  }
  return windows;
}

}  // namespace

WeightLifetimes::WeightLifetimes(ProgramBuilder& builder, Routine& routine, const ZeroPlan& zero,
                                 std::span<const BucketUse> uses, bool after_update)
    : builder_(builder), routine_(routine), zero_(zero) {
  // Gathering here, and not at the end of the step before, lets the forward pass hide it.
  if (after_update) gather_resident_weights(builder, routine, zero);
  if (zero.stage < 3) return;
  // R shares B's gather.
  const auto pass = [&](const BucketUse& use) {
    return zero.keep_weights ? 0 : 2 * use.micro_batch + (use.forward ? 0 : 1);
  };
  windows_ = find_windows(uses, &BucketUse::weights, pass, true);
}

void WeightLifetimes::before(int64_t use) {
  std::vector<Window>& list = windows_.list;
  const auto elements = [&](size_t window) {
    return builder_.program().parameters.buckets()[list[window].bucket].elements;
  };
  for (; opened_ < list.size() && list[opened_].uses.begin == use; ++opened_) {
    // One window ahead; or two, if the first is a lone norm or the like, too brief to hide the second.
    size_t ahead = opened_ + 1;
    if (ahead < list.size() && 2 * elements(ahead) < elements(opened_)) ++ahead;
    for (; gathered_ <= ahead && gathered_ < list.size(); ++gathered_) gather(list[gathered_]);
  }
}

void WeightLifetimes::gather(Window& window) {
  const Program& program = builder_.program();
  const Bucket& bucket = program.parameters.buckets()[window.bucket];
  const DType dtype = program.parameters.dtype();
  window.buffer =
      builder_.transient("gathered " + bucket.name, Content::weights, bucket.elements * size_of(dtype));
  BlockDraft draft{Stream::communication};
  draft.add(ops::Reshard{{}, builder_.axis(zero_.shards), in_shards, Placement::replicated()},
            {flat_view(program.state[window.bucket].weights, dtype, {0, bucket.owned.size()})},
            {flat_view(window.buffer, dtype, {0, bucket.elements})}, {});
  routine_.calls.push_back(builder_.call(draft, "gather " + bucket.name));
}

BufferId WeightLifetimes::buffer(size_t bucket, int64_t use) {
  return zero_.stage < 3 ? builder_.program().state[bucket].weights : windows_.at(bucket, use).buffer;
}

void gather_resident_weights(ProgramBuilder& builder, Routine& routine, const ZeroPlan& zero) {
  if (zero.stage != 1 && zero.stage != 2) return;
  const Program& program = builder.program();
  for (size_t index = 0; const Bucket& bucket : program.parameters.buckets()) {
    BlockDraft draft{Stream::communication};
    draft.add(ops::Reshard{{}, builder.axis(zero.shards), in_shards, Placement::replicated()}, {}, {},
              {flat_view(program.state[index++].weights, program.parameters.dtype(), {0, bucket.elements})});
    routine.calls.push_back(builder.call(draft, "gather " + bucket.name));
  }
}

GradientLifetimes::GradientLifetimes(ProgramBuilder& builder, Routine& routine, const ZeroPlan& zero,
                                     DType dtype, std::span<const BucketUse> uses)
    : builder_(builder), routine_(routine), zero_(zero), dtype_(dtype), uses_(uses) {
  const bool once = zero.stage < 2 || zero.keep_gradients;
  windows_ = find_windows(
      uses, &BucketUse::gradients, [&](const BucketUse& use) { return once ? 0 : use.micro_batch; }, false);
  for (const Window& window : windows_.list) {
    last_use_end_[window.bucket] = std::max(last_use_end_[window.bucket], window.uses.end);
  }
}

BufferId GradientLifetimes::resident(size_t bucket) {
  const Bucket& found = bucket_at(bucket);
  const int64_t elements = zero_.stage < 2 ? found.elements : found.owned.size();
  return builder_.resident("gradients " + found.name, Content::gradients, elements * size_of(dtype_));
}

View GradientLifetimes::owned_sum(size_t bucket) {
  const Range owned = bucket_at(bucket).owned;
  return flat_view(resident(bucket), dtype_, zero_.stage < 2 ? owned : Range{0, owned.size()});
}

void GradientLifetimes::before(int64_t use) {
  for (const size_t index : uses_[static_cast<size_t>(use)].gradients) {
    Window& window = windows_.at(index, use);
    if (window.uses.begin != use) continue;
    const Bucket& bucket = bucket_at(index);
    window.buffer = zero_.stage < 2 ? resident(index)
                                    : builder_.transient("whole gradients " + bucket.name, Content::gradients,
                                                         bucket.elements * size_of(dtype_));
    routine_.calls.push_back(builder_.call(
        ops::Clear{}, {}, {flat_view(window.buffer, dtype_, {0, bucket.elements})}, "clear " + bucket.name));
  }
}

void GradientLifetimes::after(int64_t use) {
  for (const size_t bucket : uses_[static_cast<size_t>(use)].gradients) {
    if (const Window& window = windows_.at(bucket, use); window.uses.end == use + 1) reduce(window);
  }
}

void GradientLifetimes::reduce(const Window& window) {
  if (zero_.tokens.size == 1) return;
  const Bucket& bucket = bucket_at(window.bucket);
  const size_t tokens = builder_.axis(zero_.tokens);
  for (const size_t parameter : bucket.parameters) {
    const ParameterRecord& record = builder_.program().parameters.records()[parameter];
    for (size_t axis = 0; axis < record.gradient_placements.size(); ++axis) {
      const Placement settled = axis == tokens ? Placement::partial() : record.distribution.placements[axis];
      LOCKSTEP_CHECK(record.gradient_placements[axis] == settled, "the gradient of {} is {} on axis {}",
                     record.name, to_string(record.gradient_placements[axis]), axis);
    }
  }

  const bool is_first = !reduced_before_.contains(window.bucket);
  const bool is_last = window.uses.end == last_use_end_[window.bucket];
  reduced_before_.insert(window.bucket);
  BlockDraft draft{Stream::communication};
  if (zero_.stage > 0) {
    draft.add(ops::Reshard{{}, builder_.axis(zero_.shards), Placement::partial(), in_shards}, {},
              zero_.stage >= 2 && is_first ? std::vector{owned_sum(window.bucket)} : std::vector<View>{},
              {flat_view(window.buffer, dtype_, {0, bucket.elements})});
  }
  if (is_first && is_last) sum_replicas(window.bucket, draft);
  routine_.calls.push_back(builder_.call(draft, "reduce " + bucket.name));
  if (zero_.stage < 2) return;
  // The window before has had a whole layer's time to arrive, and its memory can go to the next.
  land();
  travelling_ = {window, !is_first, is_last};
}

void GradientLifetimes::sum_replicas(size_t bucket, BlockDraft& draft) {
  if (zero_.replicas.size == 1) return;
  draft.add(ops::Reshard{{}, builder_.axis(zero_.replicas), Placement::partial(), Placement::replicated()},
            {}, {}, {owned_sum(bucket)});
}

void GradientLifetimes::land() {
  if (!travelling_) return;
  const auto [window, adds, is_last] = *std::exchange(travelling_, std::nullopt);
  const Bucket& bucket = bucket_at(window.bucket);
  BlockDraft landing;
  landing.releases = {window.buffer};
  if (adds)
    landing.add(ops::Accumulate{}, {flat_view(window.buffer, dtype_, bucket.owned)}, {},
                {owned_sum(window.bucket)});
  routine_.calls.push_back(builder_.call(landing, "release " + bucket.name));

  BlockDraft across{Stream::communication};
  if (adds && is_last) sum_replicas(window.bucket, across);
  if (!across.steps.empty())
    routine_.calls.push_back(builder_.call(across, "reduce replicas of " + bucket.name));
}

std::vector<View> GradientLifetimes::finish() {
  land();
  std::vector<View> sums;
  sums.reserve(last_use_end_.size());
  for (const auto& [bucket, end] : last_use_end_) sums.push_back(owned_sum(bucket));
  return sums;
}

}  // namespace lockstep
