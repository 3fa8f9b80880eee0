// An unrolled loop is walked once for each iteration that exists, and a vector loop once, with a lane for each. In the
// version of a tile where 2 rows and 5 columns exist, for Y[i, j] = X[i, j] + B[j]:
//
//   unrolled for i.1 in 0..3:            b = B[j : j + 5]
//     vector for j.1 in 0..8:      ->    Y[i, j : j + 5] = X[i, j : j + 5] + b
//                                        Y[i + 1, j : j + 5] = X[i + 1, j : j + 5] + b
//
// Point lowers each copy's expression, and the builder gives equal values one register.
#include "loops/register_block.h"

#include <algorithm>

#include "loops/loop_regions.h"
#include "loops/tile_edges.h"
#include "loops/tile_prefetch.h"

namespace tilesmith {
namespace {

class BlockWalk {
 public:
  BlockWalk(const NestWalk& walk, size_t end, bool with_reductions, const Continuation& leaf)
      : walk_(walk), loops_(walk.nest.loops), end_(end), with_reductions_(with_reductions), leaf_(leaf) {}

  void from(const Cursor& at, size_t position) const {
    if (position == end_) return leaf_(at);
    const Loop& loop = loops_[position];
    if (loop.count == 1 || (walk_.is_reduction(loop) && !with_reductions_)) return from(at, position + 1);
    if (!loop.in_registers()) {
      return open_loop(walk_, at, position, [&](const Cursor& inner) { from(inner, position + 1); });
    }
    if (at.valid[loop.ref.axis]) return unroll(at, position);
    for_each_version(walk_, at, loop.ref.axis, [&](const Cursor& placed) { unroll(placed, position); });
  }

 private:
  void unroll(const Cursor& at, size_t position) const {
    const Loop& loop = loops_[position];
    const PhaseBuilder::Inside inside(walk_.builder, {walk_.id, loop.counter});
    const int axis = loop.ref.axis;
    const int64_t first = std::max<int64_t>(floor_div(at.valid[axis]->low - at.offsets[axis], loop.stride), 0);
    const int64_t last = std::min(floor_div(at.valid[axis]->high - at.offsets[axis], loop.stride), loop.count - 1);
    const bool vector = loop.kind == LoopKind::Vector;
    for (int64_t iteration = first; iteration <= (vector ? std::min(first, last) : last); ++iteration) {
      Cursor inner = at;
      inner.axes[axis] += iteration * loop.stride;
      inner.offsets[axis] += iteration * loop.stride;
      walk_.context.counters[loop.counter] = loop.kind == LoopKind::Unrolled ? at.shifts[axis] + iteration : iteration;
      if (vector)
        inner.lanes = {static_cast<int>(last - first + 1), axis, loop.counter, at.lanes.mask, walk_.is_reduction(loop)};
      if (iteration > first && needs_fences(position)) walk_.builder.fence();
      from(inner, position + 1);
    }
  }

  // Left alone, LLVM keeps what one tap of a window read for the next, and spills the accumulators to make room.
  bool needs_fences(size_t position) const {
    return walk_.is_reduction(loops_[position]) &&
           std::any_of(loops_.begin() + position, loops_.end(), [&](const Loop& inner) {
             return inner.kind == LoopKind::Unrolled && inner.count > 1 && !walk_.is_reduction(inner);
           });
  }

  const NestWalk& walk_;
  const std::vector<Loop>& loops_;
  size_t end_;
  bool with_reductions_;
  const Continuation& leaf_;
};

}  // namespace

void for_each_copy(const NestWalk& walk, const Cursor& at, size_t first, size_t end, const Continuation& next) {
  BlockWalk(walk, end, true, next).from(at, first);
}

void for_each_result(const NestWalk& walk, const Cursor& at, size_t first, const Continuation& next) {
  BlockWalk(walk, walk.nest.loops.size(), false, next).from(at, first);
}

void store_result(const NestWalk& walk, Point& point, ir::Register value) {
  walk.builder.write(walk.destination ? point.address(*walk.destination) : point.address(walk.stage.store), value,
                     point.lanes());
}

void lower_elementwise_tile(const NestWalk& walk, const Cursor& at) {
  for_each_result(walk, at, walk.sums, [&](const Cursor& inner) {
    for (const bool of_results : {false, true}) prefetch_rows(walk, inner, of_results);
    Point point = walk.point(inner);
    store_result(walk, point, point.value(walk.stage.body));
  });
}

}  // namespace tilesmith
