// The steps that have a file of their own. apply_step() calls them once it has checked that the stage exists.
#pragma once

#include "schedule/state.h"

namespace tilesmith {

using Fault = std::optional<Refusal>;

Fault apply(State& state, const step::Inline& step);
Fault apply(State& state, const step::Rewrite& step);
Fault apply(State& state, const step::SplitReduction& step);
Fault apply(State& state, const step::ComputeAt& step);
Fault apply(State& state, const step::Prefetch& step);

Fault require_loop(const State& state, StageId stage, LoopRef loop);

// For a rewrite, during which the numbers are the bounds.
TensorId add_temporary(State& state, std::string name, DType dtype, const Dims& shape, const Dims& strides);

constexpr int64_t kLineBytes = 64;

// Room for so many elements, in an odd number of cache lines. Places that far apart fall in different cache sets.
Size staggered(const Size& elements, DType dtype);

// The epilogue, which may be empty, with `total` in the place of the reduction's result.
Expr with_total(const Expr& epilogue, const Expr& total);

// Adds the guards to every load, so that the expression touches no memory where one fails.
Expr guard_loads(const Expr& expr, const std::vector<Guard>& guards);

}  // namespace tilesmith
