#include "graph/emptiness.h"

#include <fmt/format.h>

#include <algorithm>

namespace tilesmith {
namespace {

// Far above any real layer, and low enough that no index arithmetic overflows.
constexpr double kMostPoints = 0x1p50;

// Here, in the branch that is being added.
bool has_no_elements(const FlowBuilder& builder, const FlowTensor& tensor) {
  return std::ranges::any_of(tensor.shape, [&](const Size& size) {
    return size == 0 || (builder.is_from_data(size) && builder.holds(less(size, 1)));
  });
}

}  // namespace

bool is_empty(const FlowTensor& tensor) { return std::ranges::find(tensor.shape, 0) != tensor.shape.end(); }

void decide_emptiness(FlowBuilder& builder, Dims& shape) {
  for (const Size& size : shape) {
    if (size.is_fixed() || size.low() >= 0) continue;
    builder.require(
        at_most(0, size), [&] { return fmt::format("needs {} to be at least 0", size); },
        [&] { return fmt::format("the shape {} has a negative size", dims_text(shape)); });
  }
  const bool is_empty = std::ranges::find(shape, 0) != shape.end();
  for (Size& size : shape) {
    if (size.is_fixed() || size.low() > 0) continue;
    if (is_empty || builder.is_from_data(size) ? !builder.holds(less(size, 1)) : !builder.decide(less(size, 1)))
      continue;
    size = 0;
    if (!is_empty) return decide_emptiness(builder, shape);
  }
}

void decide_empty_axes(const FlowBuilder& builder, std::vector<Stage>& stages) {
  for (Stage& stage : stages) {
    for (Axis& axis : stage.axes) {
      if (!axis.varies()) continue;
      const Size has_none = less(axis.size(), 1);
      if (builder.is_from_data(has_none) ? builder.holds(has_none) : builder.decide(has_none)) axis.resize(0);
    }
  }
}

std::optional<Size> size_that_may_vanish(const FlowBuilder& builder, const FlowTensor& tensor) {
  if (builder.flow().control.variables.empty()) return std::nullopt;
  Dims sizes;
  for (const Stage& stage : tensor.as<flow::Computed>()->stages) {
    for (const Axis& axis : stage.axes) sizes.push_back(axis.size());
  }
  for (const TensorId operand : tensor.operands()) {
    const FlowTensor& source = builder.flow()[operand];
    if (!has_no_elements(builder, source)) sizes.insert(sizes.end(), source.shape.begin(), source.shape.end());
  }
  Size has_elements = 1;
  for (const Size& size : tensor.shape) {
    if (builder.is_from_data(size)) has_elements = min(has_elements, less(0, size));
  }
  for (const Size& size : sizes) {
    if (size.low() > 0 || !builder.is_from_data(size) || std::ranges::count(tensor.shape, size) > 0) continue;
    const Size is_there = less(0, size);
    if (builder.holds(is_there) || builder.holds(1 - is_there)) continue;
    if (!builder.holds(at_most(has_elements, is_there))) return size;
  }
  return std::nullopt;
}

void remove_empty_parts(const FlowBuilder& builder, std::vector<Stage>& stages) {
  const auto has_empty_axis = [](const Stage& stage, bool reduction) {
    return std::ranges::any_of(stage.axes,
                               [&](const Axis& axis) { return axis.extent < 1 && axis.reduction == reduction; });
  };
  const auto fill_empty = [&](const Expr& part) {
    const auto* load = part.as<Load>();
    const bool empty =
        load != nullptr && load->access.tensor.valid() && has_no_elements(builder, builder.flow()[load->access.tensor]);
    return empty ? literal(part.dtype(), load->fill) : part;
  };
  std::erase_if(stages, [&](const Stage& stage) { return has_empty_axis(stage, false); });
  for (Stage& stage : stages) {
    if (has_empty_axis(stage, true)) {
      stage.body = literal(stage.body.dtype(), identity_of(stage.reducer.value(), stage.body.dtype()));
      for (Axis& axis : stage.axes) {
        if (axis.reduction) axis.resize(1);
      }
    }
    stage.body = transform(stage.body, fill_empty);
    stage.epilogue = transform(stage.epilogue, fill_empty);
    double points = 1;
    for (const Axis& axis : stage.axes) points *= static_cast<double>(axis.extent);
    if (points > kMostPoints) fail("it takes {:.0e} steps, and the limit is {:.0e}", points, kMostPoints);
  }
}

}  // namespace tilesmith
