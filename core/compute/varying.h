// DAGs whose sizes vary between runs: their variables, and their numbers at other sizes. See dag.h.
#pragma once

#include <functional>
#include <span>

#include "compute/dag.h"

namespace tilesmith {

// Calls `visitor` with each formula that varies: of the axes, the guards and the values, and in a DAG of the tensors.
void visit_sizes(const Stage& stage, const std::function<void(const Size&)>& visitor);
void visit_sizes(const Dag& dag, const std::function<void(const Size&)>& visitor);

bool varies(const Stage& stage);
bool varies(const Dag& dag);
std::vector<SizeVariable> size_variables(const Dag& dag);  // by number

// "batch=1, length=128": the sizes at which a task is tuned. Empty if none varies.
std::string typical_text(const Dag& dag);

// How far in memory one step along an axis moves an access.
Size step_along(const Tensor& tensor, const Access& access, int axis);

// Each takes any numbers, and leaves a DAG of fixed sizes as it is.
Dag with_variables(Dag dag, const std::function<Size(const SizeVariable&)>& value);  // the numbers become the bounds
Dag at_bound(Dag dag);                                                               // the numbers become the bounds
Dag at_typical(Dag dag);                                 // they become those of the typical sizes
Dag tuned_at(Dag dag, std::span<const int64_t> values);  // these become the typical sizes, and give the numbers
Dag fixed_at(Dag dag, std::span<const int64_t> values);  // likewise, but no formula is left

}  // namespace tilesmith
