// A nest is lowered by one walk down its loops. Serial and parallel loops become counters, and unrolled ones are
// walked once for each iteration. At the register block the code splits into versions (tile_edges.h), and at the
// block's first reduction loop the accumulators are made.
#include "loops/nest_lowering.h"

#include <algorithm>

#include "loops/tile_edges.h"
#include "loops/tile_prefetch.h"
#include "schedule/text.h"

namespace tilesmith {
namespace {

using ir::Register;

constexpr int64_t kLine = 64;
constexpr int64_t kMostPrefetchedLines = 8;  // in one step of the innermost loop
constexpr int64_t kPackItems = 64;

// Where the walk is. It is passed down by value.
struct Cursor {
  std::vector<Affine> axes;
  std::vector<std::optional<Interval>> valid;  // for each axis whose register tile is placed, the part that exists
  std::vector<int64_t> offsets;                // into the register tile
  Lanes lanes;
};

// A stage and its loops, or the copy that fills a pack.
struct Job {
  StageId id;
  Stage stage;
  Nest nest;
  const PackedView* destination = nullptr;
};

void lower_copy(PhaseContext& context, const step::Pack& pack, std::optional<std::vector<Affine>> axes);

class NestLowering {
 public:
  NestLowering(PhaseContext& context, Job job)
      : context_(context),
        builder_(context.builder),
        job_(std::move(job)),
        stage_(job_.stage),
        loops_(job_.nest.loops) {
    for (const Affine& origin : job_.nest.origins) origins_.push_back(origin.substitute(context.counters));
    for (const step::Pack& pack : job_.nest.packs) packs_[pack.tensor] = &context.storage.packed(pack);
    for (const Load* load : stage_.loads()) {
      if (packs_.contains(load->access.tensor)) continue;
      guards_.insert(guards_.end(), load->access.guards.begin(), load->access.guards.end());
    }
    guards_.insert(guards_.end(), stage_.store.guards.begin(), stage_.store.guards.end());
    block_ = sums_ = job_.nest.block_start(stage_);
    while (sums_ < loops_.size() && loops_[sums_].kind == LoopKind::Unrolled && !is_reduction(loops_[sums_])) ++sums_;
  }

  void run(std::optional<std::vector<Affine>> axes = std::nullopt) {
    for (const step::Pack& pack : job_.nest.packs) {
      if (!pack.loop && job_.nest.attachment && !context_.storage.ahead_of_time(pack))
        lower_copy(context_, pack, origins_);
    }
    const size_t count = stage_.axes.size();
    outer({axes ? *axes : origins_, std::vector<std::optional<Interval>>(count), std::vector<int64_t>(count)}, 0);
  }

 private:
  using Next = std::function<void(const Cursor&)>;

  bool is_reduction(const Loop& loop) const { return stage_.axes[loop.ref.axis].reduction; }

  int64_t tile_size(int axis) const {
    int64_t size = 1;
    for (const Loop& loop : loops_) size *= loop.ref.axis == axis && loop.in_registers() ? loop.count : 1;
    return size;
  }

  // The loops outside the register block.
  void outer(const Cursor& at, size_t position) {
    if (position == block_) return place_spatial(at, 0);
    open(at, position, [&](const Cursor& inner) {
      const LoopRef ref = loops_[position].ref;
      if (job_.destination == nullptr) {
        for (const StageId producer : context_.state.attached_at(job_.id, ref)) lower_stage(context_, producer);
      }
      for (const step::Pack& pack : job_.nest.packs) {
        if (pack.loop == ref) lower_copy(context_, pack, inner.axes);
      }
      outer(inner, position + 1);
    });
  }

  // A serial or parallel loop.
  void open(const Cursor& at, size_t position, const Next& next) {
    const Loop& loop = loops_[position];
    const int axis = loop.ref.axis;
    const auto enter = [&](const Affine& counter) {
      Cursor inner = at;
      inner.axes[axis].add(context_.counters[loop.counter] = counter, loop.stride);
      prefetch(position);
      next(inner);
    };
    if (loop.count == 1) return enter(0);

    std::vector<ir::For::Clamp> clamps{{at.axes[axis] - origins_[axis], loop.stride, job_.nest.extents[axis]}};
    if (origins_[axis] != 0) {
      clamps.push_back({at.axes[axis] + (loop.stride - 1), loop.stride, stage_.axes[axis].extent + loop.stride - 1});
    }
    const std::string name = loop_name(context_.state, job_.id, loop.ref);
    if (loop.kind != LoopKind::Parallel) {
      if (position >= block_) skip_padding(at, position, clamps);
      return builder_.loop(name, loop.count, std::move(clamps), enter);
    }
    const Affine counter = builder_.parallel_counter(name, loop.count);
    std::vector<Guard> conditions;
    for (const ir::For::Clamp& clamp : clamps)
      conditions.push_back({clamp.origin + counter * clamp.step, clamp.extent});
    builder_.branch(std::move(conditions), [&] { enter(counter); });
  }

  // Where padding adds nothing to a reduction, the loop that walks into it stops short instead.
  void skip_padding(const Cursor& at, size_t position, std::vector<ir::For::Clamp>& clamps) const {
    const Loop& loop = loops_[position];
    if (loop.stride > 1) return;
    const auto moves_later = [&](const Affine::Term& term) {
      return (term.variable != loop.ref.axis && tile_size(term.variable) > 1) ||
             std::any_of(loops_.begin() + position + 1, loops_.end(),
                         [&](const Loop& inner) { return inner.ref.axis == term.variable && inner.count > 1; });
    };
    const std::span<const Expr> factors = stage_.reducer == Op::Add ? factors_of(stage_.body) : std::span<const Expr>();
    for (const Expr& part : factors.empty() ? std::span(&stage_.body, 1) : factors) {
      const auto* load = part.as<Load>();
      if (!load || load->fill != identity_of(*stage_.reducer, part.dtype())) continue;
      for (const Guard& guard : load->access.guards) {
        const int64_t step = guard.value.coefficient(loop.ref.axis);
        if (step == 0 || std::ranges::any_of(guard.value.terms(), moves_later)) continue;
        const Affine first = guard.value.substitute(at.axes);
        clamps.push_back({step > 0 ? first : guard.extent - 1 - first, std::abs(step), guard.extent});
      }
    }
  }

  // In the innermost counted loop, spreads each prefetch evenly over the iterations that it has.
  void prefetch(size_t position) {
    const auto counted = [](const Loop& loop) { return !loop.in_registers() && loop.count > 1; };
    if (!counted(loops_[position]) || std::any_of(loops_.begin() + position + 1, loops_.end(), counted)) return;
    for (const step::Prefetch& step : job_.nest.prefetches) {
      const PackedView& copy = *packs_.at(step.tensor);
      const size_t first = *job_.nest.position(step.loop);
      int64_t share = copy.offset.coefficient(loops_[first].counter);
      if (share == 0 || first > position) continue;
      Affine offset = copy.offset + share * step.distance;
      for (size_t p = first + 1; p < loops_.size(); ++p) {
        const Affine counter = Affine::variable(loops_[p].counter);
        offset.add(counter, -copy.offset.coefficient(loops_[p].counter));
        if (p <= position && loops_[p].count > 1) offset.add(counter, share = ceil_div(share, loops_[p].count));
      }
      const int64_t line = kLine / byte_size(copy.memory.dtype);
      for (int64_t part = 0; part < std::min(share, kMostPrefetchedLines * line); part += line) {
        builder_.prefetch(builder_.memory(copy.memory), offset.substitute(context_.counters) + part);
      }
    }
  }

  void place(const Cursor& at, int axis, const Next& next) {
    const Axis& own = stage_.axes[axis];
    TileAxis tile{origins_[axis], at.axes[axis], tile_size(axis), job_.nest.extents[axis], own.extent};
    if (tile.size > 1 && !own.reduction) tile.guards = guards_along(stage_, guards_, axis);
    for_each_tile_version(builder_, tile, [&](const Affine& start, Interval valid) {
      Cursor placed = at;
      placed.axes[axis] = start;
      placed.valid[axis] = valid;
      next(placed);
    });
  }

  void place_spatial(const Cursor& at, int axis) {
    if (axis == std::ssize(stage_.axes)) {
      builder_.forget_values();
      return block(at, block_, sums_, true, [&](const Cursor& inner) { compute_tile(inner); });
    }
    // A pack's copy leaves alone the axes that the pack does not depend on.
    const bool unused = job_.destination != nullptr && !depends_on(stage_.body.as<Load>()->access, axis);
    if (stage_.axes[axis].reduction || unused) return place_spatial(at, axis + 1);
    place(at, axis, [&](const Cursor& placed) { place_spatial(placed, axis + 1); });
  }

  // Walks the register block's loops from `position` to `end`, with or without its reduction loops.
  void block(const Cursor& at, size_t position, size_t end, bool reductions, const Next& leaf) {
    if (position == end) return leaf(at);
    const Loop& loop = loops_[position];
    const int axis = loop.ref.axis;
    const Next next = [&](const Cursor& inner) { block(inner, position + 1, end, reductions, leaf); };
    if (loop.count == 1 || (is_reduction(loop) && !reductions)) return next(at);
    if (!loop.in_registers()) return open(at, position, next);
    if (!at.valid[axis])
      return place(at, axis, [&](const Cursor& placed) { block(placed, position, end, reductions, leaf); });

    const int64_t first = std::max<int64_t>(floor_div(at.valid[axis]->low - at.offsets[axis], loop.stride), 0);
    const int64_t last = std::min(floor_div(at.valid[axis]->high - at.offsets[axis], loop.stride), loop.count - 1);
    const bool vector = loop.kind == LoopKind::Vector;
    // Left alone, LLVM keeps what one tap of a window read for the next, and spills the accumulators to make room.
    const bool fenced =
        is_reduction(loop) && std::any_of(loops_.begin() + position, loops_.end(), [&](const Loop& inner) {
          return inner.kind == LoopKind::Unrolled && inner.count > 1 && !is_reduction(inner);
        });
    for (int64_t iteration = first; iteration <= (vector ? std::min(first, last) : last); ++iteration) {
      Cursor inner = at;
      inner.axes[axis] += iteration * loop.stride;
      inner.offsets[axis] += iteration * loop.stride;
      context_.counters[loop.counter] = iteration;
      if (vector) inner.lanes = {static_cast<int>(last - first + 1), axis, loop.counter};
      if (fenced && iteration > first) builder_.fence();
      next(inner);
    }
  }

  void each_point(const Cursor& at, bool reductions, const std::function<void(Point&, Register& accumulator)>& emit) {
    block(at, sums_, loops_.size(), reductions, [&](const Cursor& inner) {
      std::vector<int64_t> key = inner.offsets;
      for (size_t axis = 0; axis < key.size(); ++axis) key[axis] = stage_.axes[axis].reduction ? 0 : key[axis];
      Point point(context_, inner.axes, inner.lanes, packs_);
      emit(point, accumulators_[key]);
    });
  }

  void store(Point& point, Register value) {
    builder_.write(job_.destination ? point.address(*job_.destination) : point.address(stage_.store), value,
                   point.lanes());
  }

  // The conditions under which the reduction loops outside the block are in their first, or their last, iteration.
  std::vector<Guard> pass_is(const Cursor& at, bool last) const {
    std::vector<Guard> conditions;
    const std::vector<int64_t> spans = job_.nest.spans(block_);
    for (size_t axis = 0; axis < spans.size(); ++axis) {
      if (!stage_.axes[axis].reduction) continue;
      conditions.push_back(
          {at.axes[axis] - (last ? (stage_.axes[axis].extent - 1) / spans[axis] * spans[axis] : 0), 1});
    }
    return conditions;
  }

  void compute_tile(const Cursor& at) {
    if (!stage_.reducer) {
      return each_point(at, false, [&](Point& point, Register&) {
        prefetch_later_row(context_, stage_, loops_, point);
        store(point, point.value(stage_.body));
      });
    }

    const Op reducer = *stage_.reducer;
    const DType dtype = stage_.body.dtype();
    const Scalar identity = identity_of(reducer, dtype);
    const bool across_lanes = !loops_.empty() && loops_.back().kind == LoopKind::Vector && is_reduction(loops_.back());
    const auto in_each = [&](const std::function<void(Point&, Register&)>& emit) {
      return [=, this, &at] { each_point(at, false, emit); };
    };
    const auto total = [&](Register sum) { return across_lanes ? builder_.reduce_lanes(reducer, sum) : sum; };

    each_point(at, false, [&](Point& point, Register& sum) {
      prefetch_tile_end(context_, stage_, point);
      sum = builder_.accumulator(dtype, across_lanes ? static_cast<int>(loops_.back().count) : point.lanes());
    });
    builder_.branch(pass_is(at, false),
                    in_each([&](Point&, Register& sum) { builder_.assign(sum, builder_.literal(dtype, identity)); }),
                    in_each([&](Point& point, Register& sum) {
                      const Register partial = builder_.read(point.address(stage_.store), point.lanes(), identity);
                      builder_.assign(sum, partial, across_lanes ? std::optional(identity) : std::nullopt);
                    }));
    each_point(at, true, [&](Point& point, Register& sum) { point.accumulate(sum, reducer, stage_.body); });
    const auto store_sums = in_each([&](Point& point, Register& sum) { store(point, total(sum)); });
    if (!stage_.epilogue) return store_sums();
    builder_.branch(pass_is(at, true), in_each([&](Point& point, Register& sum) {
                      store(point, point.value(stage_.epilogue, total(sum)));
                    }),
                    store_sums);
  }

  PhaseContext& context_;
  PhaseBuilder& builder_;
  const Job job_;
  const Stage& stage_;
  const std::vector<Loop>& loops_;
  std::vector<Affine> origins_;
  Point::Packs packs_;
  std::vector<Guard> guards_;  // of every access that is not to a packed copy
  size_t block_ = 0;
  size_t sums_ = 0;  // unrolled loops between the block's start and here repeat the whole reduction
  std::map<std::vector<int64_t>, Register> accumulators_;  // by position in the tile
};

// With no `axes`, the copy has a phase of its own.
void lower_copy(PhaseContext& context, const step::Pack& pack, std::optional<std::vector<Affine>> axes) {
  const Stage& reader = context.state.stage(pack.stage);
  const Nest& nest = context.state.nest(pack.stage);
  Job job{pack.stage,
          {.axes = reader.axes,
           .body = Expr({context.state.dag.tensor(pack.tensor).dtype, packed_load(context.state, pack)})},
          {.loops = packed_loops(context.state, pack), .extents = nest.extents, .origins = nest.origins},
          &context.storage.packed(pack)};
  for (Axis& axis : job.stage.axes) axis.reduction = false;
  const bool parallel = !axes && (context.storage.ahead_of_time(pack) ||
                                  std::ranges::count(nest.loops, LoopKind::Parallel, &Loop::kind) > 0);
  int64_t items = 1;
  for (Loop& loop : job.nest.loops) {
    if (loop.kind == LoopKind::Vector) continue;
    loop.kind = parallel && items < kPackItems ? LoopKind::Parallel : LoopKind::Serial;
    items *= loop.count;
  }
  NestLowering(context, std::move(job)).run(std::move(axes));
}

}  // namespace

void lower_stage(PhaseContext& context, StageId stage) {
  NestLowering(context, {stage, context.state.stage(stage), context.state.nest(stage)}).run();
}

void lower_pack(PhaseContext& context, const step::Pack& pack) {
  for (const int counter : context.storage.packed(pack).outer_counters) {
    context.counters[counter] = context.builder.parallel_counter("region", context.state.counts[counter]);
  }
  lower_copy(context, pack, std::nullopt);
}

}  // namespace tilesmith
