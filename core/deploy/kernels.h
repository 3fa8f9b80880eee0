// From a task and its schedule to machine code. Trials and exports both come this way, so what is timed is what ships.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "deploy/build.h"
#include "loops/kernel.h"

namespace tilesmith {

// Throws UserError, which names `task`, if the steps are refused.
ir::Kernel lower_steps(const Dag& dag, const Steps& steps, std::string_view task);

// The code has only the run phases, because an export's weights are packed beforehand.
struct ModelKernel {
  std::string symbol;
  Bytes object;
  bool cached = false;
  ir::Kernel loops;
};

// One for each of the program's tasks.
std::vector<ModelKernel> build_kernels(const Program& program, const std::vector<Steps>& schedules,
                                       const BuildOptions& options);

}  // namespace tilesmith
