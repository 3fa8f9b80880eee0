// Evaluates one stage on tensors in memory, a row of points at a time. The reference evaluator is built on it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compute/dag.h"

namespace tilesmith {

// Calls `visitor` at each value of the `varying` axes, the last fastest, with the other entries of `point` fixed.
void for_each_point(const Stage& stage, std::span<const int> varying, std::vector<int64_t>& point,
                    const std::function<void()>& visitor);

std::vector<int> axes_of(const Stage& stage, bool reduction);

bool guards_hold(const Access& access, std::span<const int64_t> point);

// `memory` has a pointer for each of the DAG's tensors.
void evaluate_stage(const Dag& dag, const Stage& stage, std::span<void* const> memory);

// Only the given values of the axes; their reduction entries are ignored.
void evaluate_points(const Dag& dag, const Stage& stage, std::span<void* const> memory,
                     const std::vector<std::vector<int64_t>>& points);

}  // namespace tilesmith
