#include "passes/views.h"

#include <algorithm>
#include <span>

namespace tilesmith {
namespace {

std::optional<Indices> source_indices(const Dataflow& flow, const FlowTensor& view, const Indices& at) {
  if (has_varying_start(view)) return std::nullopt;
  Indices indices(flow[view_source(view)].rank());
  if (const auto* indexed = view.as<flow::Indexed>()) {
    for (size_t d = 0; d < indices.size(); ++d) indices[d] = indexed->indices[d].substitute(at);
    return indices;
  }
  for (const ReshapeGroup& group : reshape_groups(flow[view_source(view)].shape, view.shape)) {
    if (group.from.size() > 1) return std::nullopt;
    Affine& index = indices[group.from.front()];
    index = at[group.to.front()];
    for (const int d : std::span(group.to).subspan(1)) {
      if (!view.shape[d].is_fixed()) return std::nullopt;
      index = index * view.shape[d].fixed() + at[d];
    }
  }
  return indices;
}

// A place between two dimensions, with the number of elements on each side.
struct Boundary {
  Size before, after;

  bool meets(const Boundary& other) const { return before == other.before || after == other.after; }
};

std::vector<int> dimensions_above_one(const Dims& shape) {
  std::vector<int> dimensions;
  for (int d = 0; d < std::ssize(shape); ++d) {
    if (shape[d] != 1) dimensions.push_back(d);
  }
  return dimensions;
}

Boundary boundary_before(const Dims& shape, int dimension) {
  return {count_of({shape.begin(), shape.begin() + dimension}), count_of({shape.begin() + dimension, shape.end()})};
}

}  // namespace

TensorId view_base(const Dataflow& flow, TensorId id) {
  while (view_source(flow[id]).valid()) id = view_source(flow[id]);
  return id;
}

std::vector<ReshapeGroup> reshape_groups(const Dims& from, const Dims& to) {
  const std::vector<int> sources = dimensions_above_one(from);
  const std::vector<int> targets = dimensions_above_one(to);
  if (sources.empty() || targets.empty()) return {};
  std::vector<ReshapeGroup> groups;
  auto source = sources.begin();
  auto target = targets.begin();
  for (auto end = source + 1; end != sources.end(); ++end) {
    const Boundary boundary = boundary_before(from, *end);
    const auto same =
        std::find_if(target + 1, targets.end(), [&](int d) { return boundary.meets(boundary_before(to, d)); });
    if (same == targets.end()) continue;
    groups.push_back({{source, end}, {target, same}});
    source = end;
    target = same;
  }
  groups.push_back({{source, sources.end()}, {target, targets.end()}});
  return groups;
}

std::optional<Dims> reshaped_strides(const Dims& from, const Dims& strides, const Dims& to) {
  Dims result(to.size());
  for (const ReshapeGroup& group : reshape_groups(from, to)) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      if (strides[group.from[i - 1]] != strides[group.from[i]] * from[group.from[i]]) return std::nullopt;
    }
    Size stride = strides[group.from.back()];
    for (auto d = group.to.rbegin(); d != group.to.rend(); stride *= to[*d++]) result[*d] = stride;
  }
  return result;
}

std::optional<std::vector<int>> inverse_permutation(const Dataflow& flow, const FlowTensor& view) {
  const auto* indexed = view.as<flow::Indexed>();
  if (indexed == nullptr || has_varying_start(view)) return std::nullopt;
  const FlowTensor& source = flow[indexed->source];
  if (source.rank() != view.rank() || source.size() != view.size()) return std::nullopt;
  std::vector<int> inverse;
  auto unit = view.shape.begin();
  for (int d = 0; d < source.rank(); ++d) {
    const Affine& index = indexed->indices[d];
    if (source.shape[d] == 1) {
      unit = std::find(unit, view.shape.end(), 1);
      if (unit == view.shape.end()) return std::nullopt;
      inverse.push_back(static_cast<int>(unit++ - view.shape.begin()));
      continue;
    }
    if (index.is_constant()) return std::nullopt;
    inverse.push_back(index.terms().front().variable);
    if (index != Affine::variable(inverse.back()) || view.shape[inverse.back()] != source.shape[d]) return std::nullopt;
  }
  return inverse;
}

bool has_varying_start(const FlowTensor& view) {
  const auto* indexed = view.as<flow::Indexed>();
  return indexed != nullptr && !indexed->starts.empty();
}

std::optional<Access> access_to_source(const Dataflow& flow, Access access) {
  // Guards and clamps are in terms of the view's own dimensions.
  if (!access.guards.empty() || !access.is_affine()) return std::nullopt;
  Indices at;
  for (const Index& index : access.indices) at.push_back(index.affine);
  const std::optional<Indices> inner = source_indices(flow, flow[access.tensor], at);
  if (!inner) return std::nullopt;
  access.tensor = view_source(flow[access.tensor]);
  access.indices.assign(inner->begin(), inner->end());
  return access;
}

std::optional<Access> access_to_base(const Dataflow& flow, Access access) {
  std::optional<Access> inner = std::move(access);
  while (inner && view_source(flow[inner->tensor]).valid()) inner = access_to_source(flow, *std::move(inner));
  return inner;
}

}  // namespace tilesmith
