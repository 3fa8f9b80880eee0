#include "deploy/linking.h"

#include "base/hash.h"
#include "codegen/compile.h"
#include "codegen/link.h"
#include "deploy/kernels.h"
#include "runner/loaded_kernel.h"

namespace tilesmith {

message::TrialLibrary build_trial(const Dag& dag, const Steps& steps, const Target& target) {
  const ir::Kernel kernel = lower_steps(dag, steps, "the task");
  const Bytes object = compile_kernel(kernel, target, kTrialSymbol);
  return {digest(object),
          link_shared_library({object}, {kTrialSymbol}, target),
          {kernel.run_uses.begin(), kernel.run_uses.end()}};
}

message::ModelLibraries link_model(const message::LinkModel& request) {
  const auto& [objects, visible, prefix, target] = request;
  return {link_shared_library(objects, visible, target, "lib" + prefix + ".so"),
          link_static_library(objects, visible, prefix + ".o")};
}

}  // namespace tilesmith
