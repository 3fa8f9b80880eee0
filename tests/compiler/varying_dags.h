// DAGs whose sizes vary, from the workload text form, which has only numbers.
#pragma once

#include <string>

#include "compute/dag.h"

namespace tilesmith::test {

// `text` has {0} to {3} for extents. Each becomes the variable of that number, from 1 to its entry in `highs`, unless
// a constant's shape has it: then it is that entry. The numbers are at the bound.
Dag varying_dag(const std::string& text, const SizeValues& highs);

}  // namespace tilesmith::test
