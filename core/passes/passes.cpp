#include "passes/passes.h"

#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace tilesmith {

// Constants are not here: FlowBuilder folds them, and merges views of views, whenever a tensor is added.
std::span<const Pass> simplifying_passes() {
  static constexpr Pass kPasses[] = {
      {"sink views", sink_views},      // first: it brings scales and biases next to their products
      {"hoist scales", hoist_scales},  // likewise
      {"fold into weights", fold_into_weights},
      {"merge products", merge_products},  // once each has at most a bias
      {"use reciprocals", use_reciprocals},
      {"nest concats", nest_concats},
  };
  return kPasses;
}

PlannedFlow plan_flow(Dataflow flow, bool fuse_nodes) {
  PlannedFlow planned{pruned(std::move(flow))};
  if (fuse_nodes) {
    for (const Pass& pass : simplifying_passes()) planned.flow = pass.run(planned.flow);
  }
  planned.fusion = fuse(planned.flow, fuse_nodes);
  planned.layout = lay_out(planned.flow, planned.fusion);
  return planned;
}

}  // namespace tilesmith
