// Writes a program down as the tables that the runtime follows. runtime/plan.h describes them.
#pragma once

#include <vector>

#include "codegen/wrapper.h"
#include "deploy/case_memory.h"
#include "deploy/weights.h"

namespace tilesmith {

// Program::cases, or for fixed sizes, one case that always holds.
std::vector<ProgramCase> cases_of(const Program& program);

// An IndexCheck's formulas, whether or not they vary.
struct CheckedView {
  Dims shape, strides;
  Size low, high;
};
CheckedView view_of(const IndexCheck& indices);

// `memories` follows cases_of(). The totals lack the target and the checksum.
ModelPlan plan_model(const Program& program, const std::vector<ModelKernel>& kernels,
                     const std::vector<CaseMemory>& memories, const PackedWeights& weights);

}  // namespace tilesmith
