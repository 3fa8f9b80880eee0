// A schedule is a list of steps that arranges a DAG's loops without changing what it computes.
//
// Steps name stages, tensors and axes by number, because a task's key ignores names. Numbers never shift: a step
// that adds stages or tensors appends them. Steps that change the DAG (Rewrite, Inline, SplitReduction) come before
// those that arrange loops.
//
// Programs visit Step, so it gains no alternatives. A step gains fields instead, whose defaults keep its meaning.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compute/dag.h"

namespace tilesmith {

// Unrolled, Vector and Dot loops are an axis's innermost levels: its register tile. A Dot loop is the last 2 or 4
// steps of a product of narrow operands, inside the vector loop, which the target does in one instruction if it can.
enum class LoopKind { Serial, Parallel, Unrolled, Vector, Dot };

// Level 0 is an axis's outermost loop.
struct LoopRef {
  int axis = 0;
  int level = 0;
  auto operator<=>(const LoopRef&) const = default;
};

// The gaps between the rows of a region, along each of its dimensions.
struct RowPadding {
  bool align = true;  // a row longer than a cache line starts on one
  // Rows that are a multiple of four lines apart fall in few cache sets. From this many bytes on, they gain a line.
  // With 0, none does.
  int64_t stagger_from = 2048;
  bool operator==(const RowPadding&) const = default;
};

enum class PrefetchKind {
  // The tensor is one that the stage packs whole. While an iteration of `loop` runs, the stretch that the iteration
  // `distance` later will read is fetched a little at a time.
  Packed,
  // Each vector that the stage, or the copy that packs the tensor, reads or stores fetches the one `distance`
  // iterations of `loop` later.
  Rows,
  // Before a register tile's sums, what their store and epilogue will touch is fetched. `distance` is 1, and `loop`
  // is not used.
  Results,
};

// A variant of Winograd's algorithm: the outputs in a tile along each window, outermost first.
struct WinogradTile {
  std::vector<int64_t> outputs;
  bool operator==(const WinogradTile&) const = default;
};

namespace step {

// Replaces a stage by the stages of an algorithm. Its name, such as "winograd_4x4", is what is stored and shown.
// The name alone is enough, and it decides if `tile` says otherwise.
struct Rewrite {
  StageId stage;
  std::string algorithm;
  WinogradTile tile;
  bool operator==(const Rewrite& other) const { return stage == other.stage && algorithm == other.algorithm; }
};

// Removes an element-wise stage: into every stage that reads it, or into those that write the tensor `into`,
// which it reads.
struct Inline {
  StageId stage;
  std::optional<TensorId> into;
  bool operator==(const Inline&) const = default;
};

// Makes two axes that are adjacent in every tensor's memory into one. `outer` is left with an extent of 1.
struct Fuse {
  StageId stage;
  int outer = 0;
  int inner = 0;
  bool operator==(const Fuse&) const = default;
};

// Cuts a reduction axis into equal `parts` that a new stage reduces independently. The old stage combines them.
struct SplitReduction {
  StageId stage;
  int axis = 0;
  int64_t parts = 1;
  bool operator==(const SplitReduction&) const = default;
};

// Gives an axis more levels. `sizes` are the counts of levels 1, 2, ...; level 0 covers the rest, rounded up.
struct Tile {
  StageId stage;
  int axis = 0;
  std::vector<int64_t> sizes;
  bool operator==(const Tile&) const = default;
};

// Lists all of a stage's loops, outermost first. Loops with a count of 1 may be left out.
struct Reorder {
  StageId stage;
  std::vector<LoopRef> order;
  bool operator==(const Reorder&) const = default;
};

struct Mark {
  StageId stage;
  LoopRef loop;
  LoopKind kind = LoopKind::Serial;
  bool operator==(const Mark&) const = default;
};

// Computes, in each iteration of the consumer's `loop`, just the region that the iteration reads. The stage's
// loops then cover that region, so this follows the consumer's steps and precedes the stage's own.
struct ComputeAt {
  StageId stage;
  StageId consumer;
  LoopRef loop;
  RowPadding padding = {};
  bool operator==(const ComputeAt&) const = default;
};

// Copies what a stage reads of a tensor into the order in which it reads it: in each iteration of `loop`, or else
// once before the stage. For a constant, "once" is ahead of time.
struct Pack {
  StageId stage;
  TensorId tensor;
  std::optional<LoopRef> loop;
  bool shared = false;  // in a stage that another's loop computes: once for all its regions, before any of them
  bool operator==(const Pack&) const = default;
};

// Asks for part of a tensor before the stage needs it. Rows and Results have a default for each large tensor, which
// a step replaces. A `distance` of 0 turns it off.
struct Prefetch {
  StageId stage;
  TensorId tensor;
  LoopRef loop;
  int64_t distance = 0;
  PrefetchKind kind = PrefetchKind::Packed;
  bool operator==(const Prefetch&) const = default;
};

}  // namespace step

using Step = std::variant<step::Rewrite, step::Inline, step::Fuse, step::SplitReduction, step::Tile, step::Reorder,
                          step::Mark, step::ComputeAt, step::Pack, step::Prefetch>;
using Steps = std::vector<Step>;

}  // namespace tilesmith
