// What the parts of lowering share while they walk down one nest. Its loops fall into three stretches:
//
//   for i.0, j.0:                the outer loops, which hold producers and packs    nest_lowering.cpp
//     unrolled for i.1:          from `block`: copies of a whole tile               register_block.cpp
//       for k:                   from `sums`: the loops of one set of accumulators  accumulators.cpp
//         vector for j.1: ...
//
// loop_regions.cpp decides which iterations of a counted loop run, tile_edges.cpp and varying_edges.cpp which versions
// a tile has, and sum_plan.cpp where a long sum is cut.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "loops/point.h"

namespace tilesmith {

// Where the walk is. It is passed down by value.
struct Cursor {
  std::vector<Affine> axes;                    // in the phase's counters
  std::vector<std::optional<Interval>> valid;  // for each axis whose register tile is placed, the part that exists
  std::vector<int64_t> offsets;                // into the register tile
  Lanes lanes;
  std::vector<Affine> shifts;  // for a piece of a tile at an edge: the iterations of the unrolled loop before it
};

// Lowers the rest of the nest, once for each copy of the code.
using Continuation = std::function<void(const Cursor&)>;

// A stage and its loops, or the copy that fills a pack. It stays the same throughout the walk.
struct NestWalk {
  NestWalk(PhaseContext& phase, StageId stage_id, Stage formula, Nest arranged, const PackedView* copy = nullptr);

  bool is_reduction(const Loop& loop) const { return stage.axes[loop.ref.axis].reduction; }
  // Whether the stage's region is the whole of an axis.
  bool covers_axis(int axis) const { return origins[axis] == 0 && nest.extents[axis] == stage.axes[axis].extent; }
  // How much of an axis the register tile covers.
  int64_t tile_size(int axis) const;
  // The most that a loop runs: fewer than its count if its tile is larger than the region.
  int64_t iterations(const Loop& loop) const;
  Point point(const Cursor& at) const { return {context, at.axes, at.lanes, packs}; }

  PhaseContext& context;
  PhaseBuilder& builder;
  StageId id;
  Stage stage;
  Nest nest;
  const PackedView* destination;  // of a pack's copy
  std::vector<Affine> origins;    // of the stage's region, in the phase's counters
  Point::Packs packs;
  std::vector<step::Prefetch> direct;  // the stage's prefetches of rows and results
  size_t block = 0;
  size_t sums = 0;
};

}  // namespace tilesmith
