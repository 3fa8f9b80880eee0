#include "passes/views.h"

#include <algorithm>

namespace tilesmith {
namespace {

std::optional<Indices> source_indices(const Dataflow& flow, const FlowTensor& view, const Indices& at) {
  Indices indices(flow[view_source(view)].rank());
  if (const auto* indexed = view.as<flow::Indexed>()) {
    for (size_t d = 0; d < indices.size(); ++d) indices[d] = indexed->indices[d].substitute(at);
    return indices;
  }
  for (const ReshapeGroup& group : reshape_groups(flow[view_source(view)].shape, view.shape)) {
    if (group.from.size() > 1) return std::nullopt;
    Affine& index = indices[group.from.front()];
    for (const int d : group.to) index = index * view.shape[d] + at[d];
  }
  return indices;
}

}  // namespace

TensorId view_base(const Dataflow& flow, TensorId id) {
  while (view_source(flow[id]).valid()) id = view_source(flow[id]);
  return id;
}

std::vector<ReshapeGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<ReshapeGroup> groups;
  int64_t from_size = 1;
  int64_t to_size = 1;
  for (int f = 0, t = 0; f < std::ssize(from) || t < std::ssize(to);) {
    const bool take_from = f < std::ssize(from) && (from_size <= to_size || t == std::ssize(to));
    const int dimension = take_from ? f++ : t++;
    const int64_t size = (take_from ? from : to)[dimension];
    if (size == 1) continue;
    if (from_size == to_size) groups.emplace_back();
    (take_from ? groups.back().from : groups.back().to).push_back(dimension);
    (take_from ? from_size : to_size) *= size;
  }
  return groups;
}

std::optional<Strides> reshaped_strides(const Shape& from, const Strides& strides, const Shape& to) {
  Strides result(to.size());
  for (const ReshapeGroup& group : reshape_groups(from, to)) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      if (strides[group.from[i - 1]] != strides[group.from[i]] * from[group.from[i]]) return std::nullopt;
    }
    int64_t stride = strides[group.from.back()];
    for (auto d = group.to.rbegin(); d != group.to.rend(); stride *= to[*d++]) result[*d] = stride;
  }
  return result;
}

std::optional<std::vector<int>> inverse_permutation(const Dataflow& flow, const FlowTensor& view) {
  const auto* indexed = view.as<flow::Indexed>();
  if (indexed == nullptr) return std::nullopt;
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

std::optional<Access> access_to_base(const Dataflow& flow, Access access) {
  if (!view_source(flow[access.tensor]).valid()) return access;
  // Guards and clamps are in terms of the view's own dimensions.
  if (!access.guards.empty() || !access.is_affine()) return std::nullopt;
  Indices at;
  for (const Index& index : access.indices) at.push_back(index.affine);
  for (; view_source(flow[access.tensor]).valid(); access.tensor = view_source(flow[access.tensor])) {
    std::optional<Indices> inner = source_indices(flow, flow[access.tensor], at);
    if (!inner) return std::nullopt;
    at = std::move(*inner);
  }
  access.indices.assign(at.begin(), at.end());
  return access;
}

}  // namespace tilesmith
