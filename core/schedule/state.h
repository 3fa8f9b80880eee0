// What a DAG and its steps add up to. The printer, the cost features and lowering all read this one state.
#pragma once

#include <optional>
#include <vector>

#include "schedule/steps.h"

namespace tilesmith {

struct Loop {
  LoopRef ref;
  int64_t count = 1;
  int64_t stride = 1;  // how far one iteration moves along the axis
  LoopKind kind = LoopKind::Serial;
  int counter = 0;  // the variable that stands for this loop in origins; no other loop of the state has it

  bool in_registers() const { return kind == LoopKind::Unrolled || kind == LoopKind::Vector || kind == LoopKind::Dot; }
};

struct Attachment {
  StageId consumer;
  LoopRef loop;
  // The part of its tensor that the stage fills in one iteration. It may hang over the tensor's edges.
  std::vector<Affine> origin;
  Shape shape;
  Strides strides = {};  // of the region in memory, with its padding
};

// A stage's loops and where it runs.
struct Nest {
  bool removed = false;          // inlined or rewritten away
  std::vector<Loop> loops;       // outermost first
  std::vector<int64_t> extents;  // what the loops cover of each axis: all of it, or an attached stage's region
  std::vector<Affine> origins;   // where the loops start on each axis, in the counters of the loops around the stage
  std::optional<Attachment> attachment;
  std::vector<step::Pack> packs;
  std::vector<step::Prefetch> prefetches;              // of packed copies
  bool fused = false;                                  // so an index may run past its dimension into the next row
  bool frozen = false;                                 // another stage's region was derived from these loops
  std::vector<step::Prefetch> stated_prefetches = {};  // Rows and Results, in the place of their defaults

  std::optional<size_t> position(LoopRef loop) const;
  const Loop* loop_of(LoopKind kind) const;  // the innermost, or null
  // How much of each axis the loops from `first` inwards cover.
  std::vector<int64_t> spans(size_t first) const;
  // Where the register block starts: after the last spatial loop that is not unrolled or a vector. Accumulators
  // live in registers from there inwards; a reduction loop further out passes its partial sums through memory.
  size_t block_start(const Stage& stage) const;
};

// Whether an access's indices or guards change along an axis.
bool depends_on(const Access& access, int axis);

// Whether the elements that an access meets depend on sizes that vary.
bool follows_sizes(const Stage& stage, const Access& access);

struct State {
  Dag dag;                                 // after inlining; its stages, removed ones too, are indexed by StageId
  std::vector<Nest> nests;                 // by StageId
  std::vector<StageId> order;              // the stages that remain, in the order in which they run
  std::vector<int64_t> counts;             // by Loop::counter
  bool arranged = false;                   // a step has arranged loops, so the DAG is final
  std::vector<TensorId> in_each_run = {};  // they depend on constants alone, but are too large to keep, or on sizes too
  bool varies = false;                     // the DAG has sizes that vary,
  bool at_bound = false;                   // and its numbers are their bounds. Otherwise they are the typical sizes.

  const Stage& stage(StageId id) const { return dag.stages.at(id.index()); }
  const Nest& nest(StageId id) const { return nests.at(id.index()); }
  std::vector<StageId> writers(TensorId tensor) const;
  std::vector<StageId> readers(TensorId tensor) const;
  // Whether a tensor depends on constants alone, and is therefore computed ahead of time.
  bool is_constant(TensorId tensor) const;
  // Whether it is such a constant, in a task whose constants those for other sizes read too: see Tensor::shared.
  bool is_shared(TensorId tensor) const;
  // The stage at the root whose loops hold this one: itself, unless it is attached.
  StageId root_of(StageId id) const;
  // The stages computed in each iteration of a loop, in order.
  std::vector<StageId> attached_at(StageId consumer, LoopRef loop) const;
  // Adds a stage with serial loops, to run just before another.
  StageId insert_stage(Stage stage, StageId before);
  // Gives a stage one serial loop for each axis, over the given extents or else the whole axes.
  void reset_loops(StageId id, std::vector<int64_t> extents = {});
};

// The one load that a pack serves.
const Load& packed_load(const State& state, const step::Pack& pack);

// The stage's loops that a packed copy is laid out by, outermost first.
std::vector<Loop> packed_loops(const State& state, const step::Pack& pack);

// One serial loop for each axis: the spatial ones, then the reductions.
State initial_state(Dag dag);

// Applies one step. A refused step changes no loop and no expression.
std::optional<Refusal> apply_step(State& state, const Step& step);

// Why the loops cannot be lowered as they stand, if they cannot.
std::optional<Refusal> check_legal(const State& state);

// Applies all steps and checks the result. Every state that this returns can be lowered.
Result<State> apply_steps(const Dag& dag, const Steps& steps);

// The same with the loops as long as they can be, which is the state that holds for every size.
Result<State> apply_steps_at_bound(const Dag& dag, const Steps& steps);

}  // namespace tilesmith
