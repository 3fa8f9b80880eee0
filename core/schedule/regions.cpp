// ComputeAt: which part of a tensor one iteration of a loop reads, and which part of its writer's axes fills that.
#include "schedule/regions.h"

#include <algorithm>

#include "schedule/apply.h"

namespace tilesmith {
namespace {

// origin to origin + size - 1, where the origin is in the counters of the loops around the attachment.
struct Range {
  Affine origin;
  int64_t size = 1;
};

// Whether `id` runs within each iteration of the consumer's loop at `position`.
bool runs_inside(const State& state, StageId id, StageId consumer, size_t position) {
  for (; id != consumer; id = state.nest(id).attachment->consumer) {
    const std::optional<Attachment>& attachment = state.nest(id).attachment;
    if (!attachment) return false;
    if (attachment->consumer == consumer) return *state.nest(consumer).position(attachment->loop) >= position;
  }
  return true;
}

// For each counter, whether it keeps its value during an iteration of the consumer's loop at `position`.
std::vector<bool> fixed_counters(const State& state, StageId consumer, size_t position) {
  std::vector<bool> fixed(state.counts.size());
  for (;;) {
    const Nest& nest = state.nest(consumer);
    for (size_t p = 0; p <= position; ++p) fixed[nest.loops[p].counter] = true;
    if (!nest.attachment) return fixed;
    consumer = nest.attachment->consumer;
    position = *state.nest(consumer).position(nest.attachment->loop);
  }
}

void widen(Range& range, int64_t coefficient, int64_t count) {
  range.origin += std::min<int64_t>(coefficient * (count - 1), 0);
  range.size += std::abs(coefficient) * (count - 1);
}

std::vector<Range> axis_ranges(const State& state, StageId reader, const std::vector<bool>& fixed) {
  const Nest& nest = state.nest(reader);
  const auto inner = std::ranges::find_if(nest.loops, [&](const Loop& loop) { return !fixed[loop.counter]; });
  const std::vector<int64_t> spans = nest.spans(inner - nest.loops.begin());
  std::vector<Range> ranges;
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    Range& range = ranges.emplace_back(Range{nest.origins[axis].constant(), spans[axis]});
    for (const auto [counter, coefficient] : nest.origins[axis].terms()) {
      if (fixed[counter]) {
        range.origin.add(Affine::variable(counter), coefficient);
      } else {
        widen(range, coefficient, state.counts[counter]);
      }
    }
  }
  for (auto loop = nest.loops.begin(); loop != inner; ++loop) {
    if (loop->count > 1) ranges[loop->ref.axis].origin.add(Affine::variable(loop->counter), loop->stride);
  }
  return ranges;
}

Range index_range(const Index& index, const std::vector<Range>& axes, int64_t dimension) {
  if (index.loaded) return {0, dimension};
  Range range{index.affine.constant()};
  for (const auto [axis, coefficient] : index.affine.terms()) {
    range.origin.add(axes[axis].origin, coefficient);
    widen(range, coefficient, axes[axis].size);
  }
  return range;
}

Range hull(const Range& a, const Range& b, int64_t dimension) {
  if (a.origin.terms() != b.origin.terms()) return {0, dimension};
  const int64_t shift = b.origin.constant() - a.origin.constant();
  const int64_t low = std::min<int64_t>(shift, 0);
  return {a.origin + low, std::max(a.size, shift + b.size) - low};
}

Result<std::vector<Range>> region_read(const State& state, TensorId tensor, StageId consumer, size_t position) {
  const Tensor& source = state.dag.tensor(tensor);
  const std::vector<bool> fixed = fixed_counters(state, consumer, position);
  std::vector<Range> region;
  for (const StageId reader : state.readers(tensor)) {
    const Stage& stage = state.stage(reader);
    if (stage.ordered || !runs_inside(state, reader, consumer, position)) {
      return refuse("{} is also read outside that loop, by {}", source.name, stage.name);
    }
    const std::vector<Range> axes = axis_ranges(state, reader, fixed);
    for (const Load* load : stage.loads()) {
      if (load->access.tensor != tensor) continue;
      for (size_t d = 0; d < source.shape.size(); ++d) {
        const Index& index = load->access.indices[d];
        const Interval reach = index.affine.bounds(stage.axis_ranges());
        if (state.nest(reader).fused && (reach.low < 0 || reach.high >= source.shape[d])) {
          return refuse("{} reads {} along fused axes", stage.name, source.name);
        }
        const Range range = index_range(index, axes, source.shape[d]);
        if (region.size() == d) region.push_back(range);
        region[d] = hull(region[d], range, source.shape[d]);
      }
    }
  }
  region.resize(source.shape.size());
  return region;
}

// Narrows the outermost axis of a stored index so that the stage fills `needed`, and returns what it then fills. If
// `needed` always lies within one step of that axis, the next one is narrowed too.
std::optional<Range> narrow(const State& state, const Stage& stage, const Affine& index, const Range& needed,
                            std::vector<Range>& axes) {
  if (index.is_constant()) return std::nullopt;
  const auto [axis, step] = std::ranges::max(index.terms(), {}, [&](const Affine::Term& term) {
    return stage.axes[term.variable].extent > 1 ? term.coefficient : 0;
  });
  const Affine inner = index - Affine::variable(axis) * step;
  const Interval rest = inner.bounds(stage.axis_ranges());
  const auto uses = [&](const Index& other) { return other.affine.coefficient(axis) != 0; };
  if (step < 1 || rest.low < 0 || rest.high >= step || std::ranges::count_if(stage.store.indices, uses) > 1) {
    return std::nullopt;
  }
  Affine origin = floor_div(needed.origin.constant(), step);
  for (const auto [counter, coefficient] : needed.origin.terms()) {
    if (coefficient % step == 0) origin.add(Affine::variable(counter), coefficient / step);
  }
  const Affine within = needed.origin - origin * step;
  if (within.is_constant()) {
    axes[axis] = {origin, ceil_div(within.constant() + needed.size, step)};
    return Range{origin * step, axes[axis].size * step};
  }
  std::vector<Interval> counters;
  for (const int64_t count : state.counts) counters.push_back({0, count - 1});
  const Interval reach = within.bounds(counters);
  if (reach.low < 0 || reach.high + needed.size > step) return std::nullopt;
  const std::optional<Range> filled = narrow(state, stage, inner, {within, needed.size}, axes);
  if (!filled) return std::nullopt;
  axes[axis] = {origin, 1};
  return Range{origin * step + filled->origin, filled->size};
}

struct Placement {
  Attachment attachment;
  std::vector<Range> axes;  // what the producer's loops cover
};

Result<Placement> placement_of(const State& state, const step::ComputeAt& step) {
  const Stage& stage = state.stage(step.stage);
  const Nest& nest = state.nest(step.stage);
  const TensorId tensor = stage.store.tensor;
  if (step.consumer.index() >= state.nests.size() || !state.nest(step.consumer).position(step.loop) ||
      step.consumer == step.stage) {
    return refuse("{} is computed at a loop that no other stage has", stage.name);
  }
  if (state.dag.tensor(tensor).role != Role::Temporary || state.writers(tensor).size() > 1 ||
      state.readers(tensor).empty()) {
    return refuse("{} is not the only writer of a temporary that is read", stage.name);
  }
  if (nest.attachment || nest.frozen || nest.fused || nest.loops.size() > stage.axes.size() || !nest.packs.empty()) {
    return refuse("{} must be placed once, before its own loops are arranged", stage.name);
  }
  if (state.is_constant(tensor) && !state.is_constant(state.stage(step.consumer).store.tensor)) {
    return refuse("{} is constant, and is computed ahead of time", stage.name);
  }
  const auto region = region_read(state, tensor, step.consumer, *state.nest(step.consumer).position(step.loop));
  if (!region) return region.refusal();

  Attachment attachment{step.consumer, step.loop};
  std::vector<Range> axes;
  for (const Axis& axis : stage.axes) axes.push_back({0, axis.extent});
  for (size_t d = 0; d < region->size(); ++d) {
    const Range whole{0, state.dag.tensor(tensor).shape[d]};
    const Range filled = (*region)[d].size >= whole.size
                             ? whole
                             : narrow(state, stage, stage.store.indices[d].affine, (*region)[d], axes).value_or(whole);
    attachment.origin.push_back(filled.origin);
    attachment.shape.push_back(filled.size);
  }
  attachment.strides = region_strides(state.dag.tensor(tensor), attachment.shape, step.padding);
  return Placement{std::move(attachment), std::move(axes)};
}

}  // namespace

Result<Shape> region_shape(const State& state, const step::ComputeAt& step) {
  const Result<Placement> placement = placement_of(state, step);
  if (!placement) return placement.refusal();
  return placement->attachment.shape;
}

Strides region_strides(const Tensor& tensor, const Shape& shape, const RowPadding& padding) {
  const int64_t element = byte_size(tensor.dtype);
  const std::vector<int> order = memory_order(tensor.strides);
  Strides strides(shape.size());
  int64_t stride = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    if (shape[*d] > 1) {
      if (padding.align && stride * element > kLineBytes) stride = round_up(stride, kLineBytes / element);
      const bool staggered = padding.stagger_from > 0 && stride * element >= padding.stagger_from;
      if (staggered && stride * element % (4 * kLineBytes) == 0) stride += kLineBytes / element;
    }
    strides[*d] = stride;
    stride *= shape[*d];
  }
  return strides;
}

Fault apply(State& state, const step::ComputeAt& step) {
  if (step.padding.stagger_from < 0) return refuse("rows are staggered from a number of bytes, or 0 for none");
  Result<Placement> placement = placement_of(state, step);
  if (!placement) return placement.refusal();
  Nest& nest = state.nests[step.stage.index()];
  std::vector<int64_t> extents;
  for (size_t axis = 0; axis < placement->axes.size(); ++axis) {
    nest.origins[axis] = placement->axes[axis].origin;
    extents.push_back(placement->axes[axis].size);
  }
  state.reset_loops(step.stage, std::move(extents));
  nest.attachment = std::move(placement->attachment);
  for (const StageId reader : state.readers(state.stage(step.stage).store.tensor))
    state.nests[reader.index()].frozen = true;
  state.nests[step.consumer.index()].frozen = true;
  return std::nullopt;
}

}  // namespace tilesmith
