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
