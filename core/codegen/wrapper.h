// The part of an export that is not kernels: the runtime, the plan that it follows, and the C functions.
#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "runtime/plan.h"
#include "target/target.h"

namespace tilesmith {

struct ModelPlan {
  ts_plan totals{};
  std::vector<ts_call> calls;
  std::vector<ts_place> places;
  std::vector<ts_check> checks;
  std::vector<ts_variable> variables;
  std::vector<ts_formula> formulas;
  std::vector<ts_size> sizes;
  std::vector<ts_tensor> tensors;
  std::vector<ts_state_plan> states;
  std::vector<ts_condition> conditions;
  std::vector<ts_case> cases;
  std::vector<ts_block> blocks;
  std::string texts;  // each ends with a zero
  std::vector<std::string> kernel_symbols;
};

struct Wrapper {
  Bytes object;
  std::vector<std::string> functions;  // its global symbols: PREFIX_create, PREFIX_run, ...
};

// The code runs on any CPU of the architecture, so that `create` can refuse one that is too old.
Wrapper compile_wrapper(const ModelPlan& plan, const std::string& prefix, const Target& target);

}  // namespace tilesmith
