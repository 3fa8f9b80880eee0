#include "graph/dataflow.h"

#include <unordered_set>

#include "base/overloaded.h"

namespace tilesmith {

std::vector<TensorId> FlowTensor::operands() const {
  std::vector<TensorId> found;
  std::unordered_set<int> seen;
  const auto add = [&](TensorId id) {
    if (id.valid() && seen.insert(id.value).second) found.push_back(id);
  };
  match(
      definition, [](const flow::Given&) {}, [](const flow::Fixed&) {},
      [&](const flow::Computed& computed) {
        for (const Stage& stage : computed.stages) {
          for (const Load* load : stage.loads()) add(load->access.tensor);
        }
      },
      [&](const flow::Reshaped& view) { add(view.source); }, [&](const flow::Indexed& view) { add(view.source); },
      [&](const flow::Joined& joined) {
        for (const TensorId part : joined.parts) add(part);
      });
  return found;
}

TensorId view_source(const FlowTensor& tensor) {
  if (const auto* reshaped = tensor.as<flow::Reshaped>()) return reshaped->source;
  if (const auto* indexed = tensor.as<flow::Indexed>()) return indexed->source;
  return {};
}

Affine without_unit_axes(const Affine& index, const Stage& stage) {
  Affine result = index.constant();
  for (const auto [axis, coefficient] : index.terms()) {
    if (stage.axes[axis].extent != 1) result.add(Affine::variable(axis), coefficient);
  }
  return result;
}

Stage with_loads(Stage stage, const std::function<Load(Load)>& change) {
  const auto replace = [&](const Expr& part) {
    const auto* load = part.as<Load>();
    return load == nullptr ? part : Expr({part.dtype(), change(*load)});
  };
  stage.body = transform(stage.body, replace);
  stage.epilogue = transform(stage.epilogue, replace);
  for (Index& index : stage.store.indices) index.loaded = transform(index.loaded, replace);
  return stage;
}

FlowTensor with_operands(FlowTensor tensor, const std::function<TensorId(TensorId)>& change) {
  const auto change_load = [&](Load load) {
    if (load.access.tensor.valid()) load.access.tensor = change(load.access.tensor);
    return load;
  };
  match(
      tensor.definition, [](flow::Given&) {}, [](flow::Fixed&) {},
      [&](flow::Computed& computed) {
        for (Stage& stage : computed.stages) stage = with_loads(std::move(stage), change_load);
      },
      [&](flow::Reshaped& view) { view.source = change(view.source); },
      [&](flow::Indexed& view) { view.source = change(view.source); },
      [&](flow::Joined& joined) {
        for (TensorId& part : joined.parts) part = change(part);
      });
  return tensor;
}

}  // namespace tilesmith
