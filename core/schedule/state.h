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

  bool in_registers() const { return kind == LoopKind::Unrolled || kind == LoopKind::Vector; }
};

struct Attachment {
  StageId consumer;
  LoopRef loop;
};

// A stage's loops and where it runs.
struct Nest {
  bool removed = false;          // inlined or rewritten away
  std::vector<Loop> loops;       // outermost first
  std::vector<int64_t> extents;  // what the loops cover of each axis: all of it, or an attached stage's region
  std::optional<Attachment> attachment;
  std::vector<step::Pack> packs;
  std::vector<step::Prefetch> prefetches;

  std::optional<size_t> position(LoopRef loop) const;
  // How much of each axis the loops from `first` inwards cover.
  std::vector<int64_t> spans(size_t first) const;
  // Where the register block starts: after the last spatial loop that is not unrolled or a vector. Accumulators
  // live in registers from there inwards; a reduction loop further out passes its partial sums through memory.
  size_t block_start(const Stage& stage) const;
};

struct State {
  Dag dag;                     // after inlining; its stages, removed ones too, are indexed by StageId
  std::vector<Nest> nests;     // by StageId
  std::vector<StageId> order;  // the stages that remain, in the order in which they run

  const Stage& stage(StageId id) const { return dag.stages.at(id.index()); }
  const Nest& nest(StageId id) const { return nests.at(id.index()); }
  std::vector<StageId> writers(TensorId tensor) const;
  std::vector<StageId> readers(TensorId tensor) const;
  // Whether a tensor depends on constants alone, and is therefore computed ahead of time.
  bool is_constant(TensorId tensor) const;
};

// One serial loop for each axis: the spatial ones, then the reductions.
State initial_state(Dag dag);

// Applies one step. A refused step may leave the state half changed.
std::optional<Refusal> apply_step(State& state, const Step& step);

// Why the loops cannot be lowered as they stand, if they cannot.
std::optional<Refusal> check_legal(const State& state);

// Applies all steps and checks the result. Every state that this returns can be lowered.
Result<State> apply_steps(const Dag& dag, const Steps& steps);

}  // namespace tilesmith
