// Winograd's weights are several times a layer's own. Where many tiles share them, making them in each run costs
// little, and the export keeps only the layer's.
#include <algorithm>

#include "schedule/algorithms.h"
#include "schedule/apply.h"
#include "schedule/invariants.h"

namespace tilesmith {
namespace {

// The stages that multiply by a table on the way to `tensor`, last first.
std::vector<StageId> transforms_before(const State& state, TensorId tensor) {
  std::vector<StageId> found;
  for (std::vector<StageId> writers; (writers = state.writers(tensor)).size() == 1;) {
    const Stage& stage = state.stage(writers[0]);
    const std::vector<const Load*> loads = stage.loads();
    if (loads.size() != 2 || !holds_coefficients(state.dag.tensor(loads[0]->access.tensor), stage)) break;
    found.push_back(writers[0]);
    tensor = loads[1]->access.tensor;
  }
  return found;
}

}  // namespace

bool is_remade(const State& state, TensorId tensor) {
  if (state.dag.tensor(tensor).dtype != DType::Float32 || std::ranges::count(state.in_each_run, tensor) == 0)
    return false;
  const std::vector<StageId> transforms = transforms_before(state, tensor);
  return !transforms.empty() && state.is_constant(state.stage(transforms.back()).loads()[1]->access.tensor);
}

Fault apply_weights_in_each_run(State& state, StageId id) {
  const std::optional<WeightedProduct> product = weighted_product(state, id);
  const std::vector<StageId> transforms =
      product ? transforms_before(state, product->weights.as<Load>()->access.tensor) : std::vector<StageId>();
  if (transforms.empty()) return refuse("{} is not a product of Winograd's, in float32", state.stage(id).name);
  for (const StageId transform : transforms) state.in_each_run.push_back(state.stage(transform).store.tensor);

  // A group takes in the later producers first, and the larger operand gains more from that.
  if (count_of(state.stage(id), product->rows) > count_of(state.stage(id), product->columns)) {
    std::ranges::stable_partition(state.order, [&](StageId one) {
      return state.is_constant(state.stage(one).store.tensor) || std::ranges::count(transforms, one) > 0;
    });
  }
  return std::nullopt;
}

}  // namespace tilesmith
