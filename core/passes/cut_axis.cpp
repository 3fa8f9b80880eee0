#include "passes/cut_axis.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

std::optional<Stage> with_cut_axis(Stage stage, int axis, int64_t size, TensorId padded) {
  const Axis whole = stage.axes[axis];
  if (whole.varies()) return std::nullopt;
  bool can_guard = true;
  const auto guard = [&](Access& access) {
    bool moves = false;
    for (const Index& index : access.indices) {
      const int64_t step = index.affine.coefficient(axis);
      moves = moves || step != 0;
      can_guard = can_guard && (step == 0 || step == 1);
    }
    if (moves) access.guards.push_back({Affine::variable(axis), whole.extent});
    return moves;
  };
  if (whole.extent % size != 0) {
    stage = with_loads(std::move(stage), [&](Load load) {
      const bool was_guarded = !load.access.guards.empty();
      if (load.access.tensor != padded && guard(load.access) && was_guarded && load.fill != Scalar{}) can_guard = false;
      return load;
    });
    guard(stage.store);
  }
  if (!can_guard) return std::nullopt;

  std::vector<Affine> values;
  for (int other = 0; other < std::ssize(stage.axes); ++other) values.push_back(Affine::variable(other));
  values[axis] = values[axis] * size + Affine::variable(static_cast<int>(stage.axes.size()));
  stage.axes[axis] = {whole.name + "o", ceil_div(whole.extent, size), whole.reduction};
  stage.axes.push_back({whole.name + "i", size, whole.reduction});
  stage.body = substitute(stage.body, values);
  stage.epilogue = substitute(stage.epilogue, values);
  stage.store = substitute(stage.store, values);
  return stage;
}

}  // namespace tilesmith
