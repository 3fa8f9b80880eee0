// The defaults cover large tensors in the two patterns that a core's own prefetchers miss.
#include "schedule/prefetches.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>

#include "schedule/apply.h"

namespace tilesmith {
namespace {

constexpr int64_t kSmallestTensorBytes = 256 << 10;  // a smaller one is likely in the second-level cache already
constexpr int64_t kShortestSum = 16;                 // that gives the lines time to arrive
constexpr int64_t kDistantRowBytes = 1024;
constexpr int64_t kRowsAhead = 8;
constexpr int64_t kFarthestPrefetch = 1024;

bool has_like(const std::vector<step::Prefetch>& prefetches, const step::Prefetch& one) {
  return std::ranges::any_of(
      prefetches, [&](const step::Prefetch& other) { return other.tensor == one.tensor && other.kind == one.kind; });
}

std::vector<const Access*> with_reads(std::vector<const Access*> accesses, const Expr& expr) {
  visit(expr, [&](const Expr& part) {
    if (const auto* load = part.as<Load>()) accesses.push_back(&load->access);
  });
  return accesses;
}

// What a tile touches once its sums are done.
std::vector<const Access*> result_accesses(const Stage& stage) { return with_reads({&stage.store}, stage.epilogue); }

// Whether the loops take whole vectors from a tensor that may lie beyond the core's caches.
bool streams_from_afar(const State& state, const std::vector<Loop>& loops, const Access& access) {
  const Tensor& tensor = state.dag.tensor(access.tensor);
  if (tensor.span_bytes() < kSmallestTensorBytes || !access.is_affine() || state.is_constant(access.tensor))
    return false;
  if (tensor.role == Role::Temporary && state.nest(state.writers(access.tensor).at(0)).attachment) return false;
  const auto vector = std::ranges::find(loops, LoopKind::Vector, &Loop::kind);
  return vector != loops.end() && vector->count > 1 && flat_offset(tensor, access).coefficient(vector->ref.axis) == 1;
}

// The innermost loop that jumps to a distant row, if the loops inside it take only a little of each.
std::optional<LoopRef> loop_over_rows(const Tensor& tensor, const std::vector<Loop>& loops, const Access& access) {
  const Affine offset = flat_offset(tensor, access);
  int64_t covered = 1;
  for (const Loop& loop : loops | std::views::reverse) {
    const int64_t step = loop.stride * offset.coefficient(loop.ref.axis);
    if (loop.count == 1 || step == 0) continue;
    if (step > covered && step * byte_size(tensor.dtype) >= kDistantRowBytes)
      return covered * byte_size(tensor.dtype) <= kDistantRowBytes ? std::optional(loop.ref) : std::nullopt;
    covered = std::max(covered, step * loop.count);
  }
  return std::nullopt;
}

// Whether a prefetch of this kind has something to fetch.
Fault require_target(const State& state, const step::Prefetch& step) {
  const Stage& stage = state.stage(step.stage);
  const std::vector<step::Pack>& packs = state.nest(step.stage).packs;
  const auto is_target = [&](const Access* access) { return access->tensor == step.tensor && access->is_affine(); };
  const auto is_whole = [&](const step::Pack& pack) { return pack.tensor == step.tensor && !pack.loop; };
  switch (step.kind) {
    case PrefetchKind::Packed:
      if (std::ranges::any_of(packs, is_whole)) return std::nullopt;
      return refuse("{} can prefetch only a tensor that it packs whole", stage.name);
    case PrefetchKind::Rows:
      if (std::ranges::count(packs, step.tensor, &step::Pack::tensor) > 0) return std::nullopt;
      if (std::ranges::any_of(with_reads(result_accesses(stage), stage.body), is_target)) return std::nullopt;
      return refuse("{} can prefetch rows only of a tensor that it reads or stores at affine indices", stage.name);
    case PrefetchKind::Results: break;
  }
  if (stage.reducer && std::ranges::any_of(result_accesses(stage), is_target)) return std::nullopt;
  return refuse("{} can prefetch for its results only what a reduction stores, or its epilogue reads", stage.name);
}

}  // namespace

Fault apply(State& state, const step::Prefetch& step) {
  Nest& nest = state.nests[step.stage.index()];
  const bool has_loop = step.kind != PrefetchKind::Results;
  if (Fault fault = has_loop ? require_loop(state, step.stage, step.loop) : std::nullopt) return fault;
  if (Fault fault = require_target(state, step)) return fault;
  const int64_t nearest = step.kind == PrefetchKind::Packed ? 1 : 0;
  if (!has_loop && step.distance != 0 && step.distance != 1) return refuse("a prefetch of results is 1, or 0 for none");
  if (step.distance < nearest || step.distance > kFarthestPrefetch) {
    return refuse("a prefetch is {} to {} iterations ahead", nearest, kFarthestPrefetch);
  }
  if (has_like(nest.stated_prefetches, step)) {
    return refuse("{} already has such a prefetch of {}", state.stage(step.stage).name,
                  state.dag.tensor(step.tensor).name);
  }
  (step.kind == PrefetchKind::Packed ? nest.prefetches : nest.stated_prefetches).push_back(step);
  return std::nullopt;
}

std::vector<step::Prefetch> default_prefetches(const State& state, StageId id) {
  const Stage& stage = state.stage(id);
  const Nest& nest = state.nest(id);
  std::vector<step::Prefetch> found;
  const auto add = [&](const step::Prefetch& one) {
    if (!has_like(nest.stated_prefetches, one) && !has_like(found, one)) found.push_back(one);
  };
  for (const Load* load : stage.loads()) {
    const Access& access = load->access;
    const auto pack = std::ranges::find(nest.packs, access.tensor, &step::Pack::tensor);
    if (stage.reducer && pack == nest.packs.end()) continue;
    const std::vector<Loop> loops = pack != nest.packs.end() ? packed_loops(state, *pack) : nest.loops;
    if (!streams_from_afar(state, loops, access)) continue;
    if (const std::optional<LoopRef> loop = loop_over_rows(state.dag.tensor(access.tensor), loops, access))
      add({id, access.tensor, *loop, kRowsAhead, PrefetchKind::Rows});
  }
  if (!stage.reducer || stage.reduction_size() < kShortestSum) return found;
  for (const Access* access : result_accesses(stage)) {
    if (streams_from_afar(state, nest.loops, *access)) add({id, access->tensor, {}, 1, PrefetchKind::Results});
  }
  return found;
}

std::vector<TensorId> distant_tensors(const State& state, StageId id) {
  const Stage& stage = state.stage(id);
  std::vector<TensorId> found;
  for (const Access* access : with_reads(result_accesses(stage), stage.body)) {
    if (streams_from_afar(state, state.nest(id).loops, *access) && std::ranges::count(found, access->tensor) == 0)
      found.push_back(access->tensor);
  }
  return found;
}

std::vector<step::Prefetch> direct_prefetches(const State& state, StageId id) {
  std::vector<step::Prefetch> all = default_prefetches(state, id);
  for (const step::Prefetch& stated : state.nest(id).stated_prefetches) {
    if (stated.distance > 0) all.push_back(stated);
  }
  return all;
}

}  // namespace tilesmith
