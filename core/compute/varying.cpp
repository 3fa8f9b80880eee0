#include "compute/varying.h"

#include <fmt/ranges.h>

#include <map>

namespace tilesmith {
namespace {

// Gives a formula's successor, and the number to put beside it.
using Renumbering = std::function<std::pair<Size, int64_t>(const Size&)>;

void renumber(Size& varying, int64_t& number, const Renumbering& change) {
  if (varying.is_fixed()) return;
  std::tie(varying, number) = change(varying);
  if (varying.is_fixed()) varying = 0;
}

void renumber(Access& access, const Renumbering& change) {
  for (Guard& guard : access.guards) {
    renumber(guard.varying, guard.extent, change);
    guard.extent = std::max<int64_t>(guard.extent, 0);
  }
}

Expr renumbered(const Expr& expr, const Renumbering& change) {
  return transform(expr, [&](const Expr& part) {
    if (const auto* value = part.as<AxisValue>(); value != nullptr && !value->varying.is_fixed()) {
      const Size size = change(value->varying).first;
      if (size.is_fixed()) return axis_value(value->value + size.fixed());
      return Expr({DType::Int64, AxisValue{value->value, size}});
    }
    if (part.as<Load>() == nullptr || part.as<Load>()->access.guards.empty()) return part;
    Load load = *part.as<Load>();
    renumber(load.access, change);
    return Expr({part.dtype(), std::move(load)});
  });
}

Dag renumbered(Dag dag, const Renumbering& uncached) {
  if (!varies(dag)) return dag;
  std::map<Size, std::pair<Size, int64_t>, Size::Before> known;
  const Renumbering change = [&](const Size& size) {
    const auto found = known.find(size);
    return found != known.end() ? found->second : known[size] = uncached(size);
  };
  for (Tensor& tensor : dag.tensors) {
    for (size_t d = 0; d < tensor.varying_shape.size(); ++d) {
      std::tie(tensor.varying_shape[d], tensor.shape[d]) = change(tensor.varying_shape[d]);
      std::tie(tensor.varying_strides[d], tensor.strides[d]) = change(tensor.varying_strides[d]);
    }
    if (is_fixed(tensor.varying_shape) && is_fixed(tensor.varying_strides)) {
      tensor.varying_shape = tensor.varying_strides = {};
    }
  }
  for (Stage& stage : dag.stages) {
    for (Axis& axis : stage.axes) renumber(axis.varying, axis.extent, change);
    stage.body = renumbered(stage.body, change);
    stage.epilogue = renumbered(stage.epilogue, change);
    renumber(stage.store, change);
    for (Index& index : stage.store.indices) index.loaded = renumbered(index.loaded, change);
  }
  return dag;
}

template <typename Whole>
bool has_sizes(const Whole& whole) {
  bool found = false;
  visit_sizes(whole, [&](const Size&) { found = true; });
  return found;
}

}  // namespace

void visit_sizes(const Stage& stage, const std::function<void(const Size&)>& visitor) {
  const auto note = [&](const Size& size) {
    if (!size.is_fixed()) visitor(size);
  };
  const auto note_part = [&](const Expr& part) {
    if (const auto* value = part.as<AxisValue>()) note(value->varying);
    if (const auto* load = part.as<Load>()) {
      for (const Guard& guard : load->access.guards) note(guard.varying);
    }
  };
  for (const Axis& axis : stage.axes) note(axis.varying);
  for (const Guard& guard : stage.store.guards) note(guard.varying);
  for (const Index& index : stage.store.indices) visit(index.loaded, note_part);
  visit(stage.body, note_part);
  visit(stage.epilogue, note_part);
}

void visit_sizes(const Dag& dag, const std::function<void(const Size&)>& visitor) {
  for (const Tensor& tensor : dag.tensors) {
    for (const Dims* dims : {&tensor.varying_shape, &tensor.varying_strides}) {
      for (const Size& size : *dims) {
        if (!size.is_fixed()) visitor(size);
      }
    }
  }
  for (const Stage& stage : dag.stages) visit_sizes(stage, visitor);
}

bool varies(const Stage& stage) { return has_sizes(stage); }

bool varies(const Dag& dag) { return has_sizes(dag); }

std::vector<SizeVariable> size_variables(const Dag& dag) {
  std::map<int, SizeVariable> found;
  visit_sizes(dag, [&](const Size& size) {
    for (const SizeVariable& variable : size.variables()) found.emplace(variable.number, variable);
  });
  std::vector<SizeVariable> list;
  for (auto& [number, variable] : found) list.push_back(std::move(variable));
  return list;
}

std::string typical_text(const Dag& dag) {
  std::vector<std::string> parts;
  for (const SizeVariable& variable : size_variables(dag)) {
    parts.push_back(fmt::format("{}={}", Size::of(variable), variable.typical));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

Size step_along(const Tensor& tensor, const Access& access, int axis) {
  Size step;
  for (size_t d = 0; d < access.indices.size(); ++d) {
    const Size stride = tensor.varying_strides.empty() ? tensor.strides[d] : tensor.varying_strides[d];
    step += stride * access.indices[d].affine.coefficient(axis);
  }
  return step;
}

Dag with_variables(Dag dag, const std::function<Size(const SizeVariable&)>& value) {
  return renumbered(std::move(dag), [&](const Size& size) {
    const Size changed = size.substitute(value);
    return std::pair(changed, changed.high());
  });
}

Dag at_bound(Dag dag) {
  return renumbered(std::move(dag), [](const Size& size) { return std::pair(size, size.high()); });
}

Dag at_typical(Dag dag) {
  return renumbered(std::move(dag), [](const Size& size) { return std::pair(size, size.typical()); });
}

Dag tuned_at(Dag dag, std::span<const int64_t> values) {
  const auto moved = [&](SizeVariable variable) {
    variable.typical = Size::of(variable).at(values);
    check(variable.typical >= variable.low && variable.typical <= variable.high, "a typical size is in its range");
    return Size::of(variable);
  };
  return renumbered(std::move(dag),
                    [&](const Size& size) { return std::pair(size.substitute(moved), size.at(values)); });
}

Dag fixed_at(Dag dag, std::span<const int64_t> values) {
  return renumbered(std::move(dag),
                    [&](const Size& size) { return std::pair(Size(size.at(values)), size.at(values)); });
}

}  // namespace tilesmith
