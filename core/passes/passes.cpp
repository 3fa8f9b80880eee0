#include "passes/passes.h"

#include "passes/index_checks.h"
#include "passes/narrow_weights.h"
#include "passes/precision.h"
#include "passes/quantized_passes.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"

namespace tilesmith {

// Constants are not here: FlowBuilder folds them, and merges views of views, whenever a tensor is added.
std::span<const Pass> simplifying_passes() {
  static constexpr Pass kPasses[] = {
      {"move integers", move_integers},  // these first, while conversions stand where the model has them
      {"unsign activations", unsign_activations},
      {"multiply integers", multiply_integers},
      {"fold output scales", fold_output_scales},
      {"inline widenings", inline_widenings},  // before the rest, which expect other weights to be constants
      {"split axes", split_axes},
      {"select parts", select_parts},  // before views sink, which takes its reshape past the readers
      {"sink views", sink_views},      // early: it brings scales and biases next to their products
      {"hoist scales", hoist_scales},  // likewise
      {"fold into weights", fold_into_weights},
      {"pool first", pool_first},          // once a batch norm between the two is gone
      {"merge products", merge_products},  // once each has at most a bias
      {"use reciprocals", use_reciprocals},
      {"divide averages", divide_averages},              // after pool first, which moves only those that multiply
      {"read repeats in place", read_repeats_in_place},  // once no scale stands between a repeat and its product
      {"nest concats", nest_concats},
      {"widen in readers", widen_in_readers},
  };
  return kPasses;
}

PlannedFlow plan_flow(Dataflow flow, bool fuse_nodes, DType precision, std::span<const GrowingState> growing) {
  flow.checks = needed_checks(flow);
  PlannedFlow planned{pruned(std::move(flow))};
  if (fuse_nodes) {
    for (const Pass& pass : simplifying_passes()) planned.flow = pass.run(planned.flow);
  } else {
    planned.flow = divide_averages(fold_widenings(planned.flow));
  }
  if (precision != DType::Float32) planned.flow = round_products(planned.flow, precision);
  planned.flow = pivot_means(std::move(planned.flow));  // last, since the passes above expect one load in a mean
  planned.fusion = fuse(planned.flow, fuse_nodes);
  planned.layout = lay_out(planned.flow, planned.fusion, growing);
  return planned;
}

}  // namespace tilesmith
