#include "passes/layout.h"

#include "passes/rewrite.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// Where a view's source must lie for the view to lie at `placement`, if the view shows each element once.
std::optional<Placement> source_placement(const Dataflow& flow, const FlowTensor& view, const Placement& placement) {
  if (const auto* reshaped = view.as<flow::Reshaped>()) {
    std::optional<Strides> strides = reshaped_strides(view.shape, placement.strides, flow[reshaped->source].shape);
    return strides ? std::optional(Placement{std::move(*strides), placement.offset}) : std::nullopt;
  }
  const std::optional<std::vector<int>> inverse = inverse_permutation(flow, view);
  if (!inverse) return std::nullopt;
  Placement source{.offset = placement.offset};
  for (const int dimension : *inverse) source.strides.push_back(placement.strides[dimension]);
  return source;
}

bool keeps_innermost(const Shape& shape, const Strides& wanted, const Strides& offered) {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && wanted[d] == 1) return offered[d] == 1;
  }
  return true;
}

class Planner {
 public:
  Planner(const Dataflow& flow, const Fusion& fusion)
      : flow_(flow), fusion_(fusion), orders_(choose_orders(flow, fusion)), readers_(readers_of(flow)) {
    layout_.locations.resize(flow.tensors.size());
  }

  Layout run() && {
    for (int i = 0; i < std::ssize(flow_.outputs); ++i) {
      const TensorId id = flow_.outputs[i].tensor;
      layout_.storages.push_back(id);
      if (flow_[id].size() > 0) fill(id, {StorageId(i), {row_major_strides(flow_[id].shape)}}, {});
    }
    // Backwards, so that a whole has its place before its parts ask for theirs.
    for (size_t t = flow_.tensors.size(); t-- > 0;) {
      if (!orders_[t].is_view) settle(TensorId(t));
    }
    for (size_t t = 0; t < flow_.tensors.size(); ++t) {
      if (orders_[t].is_view) follow_source(TensorId(t));
    }
    return std::move(layout_);
  }

 private:
  Location& location(TensorId id) { return layout_.locations[id.index()]; }

  Location new_storage(TensorId id, Strides strides) {
    layout_.storages.push_back(id);
    return {StorageId(layout_.storages.size() - 1), {std::move(strides)}};
  }

  void settle(TensorId id) {
    const FlowTensor& tensor = flow_[id];
    if (tensor.as<flow::Computed>() != nullptr && !fusion_.is_result(id)) {
      location(id).placement.strides = orders_[id.index()].strides;
      return;
    }
    if (!location(id).storage.valid()) location(id) = new_storage(id, orders_[id.index()].strides);
    Location target = location(id);
    if (const auto* reshaped = tensor.as<flow::Reshaped>()) {
      fill(reshaped->source, {target.storage, source_placement(flow_, tensor, target.placement).value()}, id);
    } else if (const auto* joined = tensor.as<flow::Joined>()) {
      for (const TensorId part : joined->parts) {
        fill(part, target, id);
        target.placement.offset += flow_[part].shape[joined->axis] * target.placement.strides[joined->axis];
      }
    }
  }

  void fill(TensorId source, const Location& target, TensorId whole) {
    if (!compute_in_place(source, target)) layout_.copies.push_back({source, target, whole});
  }

  bool compute_in_place(TensorId id, Location target) {
    bool only_reader = readers_[id.index()].size() == 1;
    while (orders_[id.index()].is_view) {
      std::optional<Placement> placement = source_placement(flow_, flow_[id], target.placement);
      if (!placement) return false;
      target.placement = std::move(*placement);
      id = view_source(flow_[id]);
      only_reader = only_reader && readers_[id.index()].size() == 1;
    }
    const FlowTensor& tensor = flow_[id];
    if (location(id).storage.valid() || tensor.as<flow::Given>() != nullptr || tensor.as<flow::Fixed>() != nullptr) {
      return false;
    }
    if (tensor.as<flow::Reshaped>() != nullptr && !source_placement(flow_, tensor, target.placement)) return false;
    // A task that does little may as well do the copy's transposition. Others keep their vectors whole.
    const bool may_transpose = only_reader && fusion_.is_result(id) && !fusion_.is_heavy[id.index()];
    if (!may_transpose && !keeps_innermost(tensor.shape, orders_[id.index()].strides, target.placement.strides)) {
      return false;
    }
    location(id) = std::move(target);
    return true;
  }

  // A source that went into another tensor's memory may no longer have the strides that a reshape counted on.
  void follow_source(TensorId id) {
    const FlowTensor& view = flow_[id];
    const Location& source = location(view_source(view));
    if (std::optional<Placement> placement = view_placement(flow_, view, source.placement)) {
      location(id) = {source.storage, std::move(*placement)};
      return;
    }
    location(id) = new_storage(id, row_major_strides(view.shape));
    const Location target{location(id).storage, {row_major_strides(flow_[view_source(view)].shape)}};
    layout_.copies.push_back({view_source(view), target, id});
  }

  const Dataflow& flow_;
  const Fusion& fusion_;
  const std::vector<Order> orders_;
  const Readers readers_;
  Layout layout_;
};

}  // namespace

Layout lay_out(const Dataflow& flow, const Fusion& fusion) { return Planner(flow, fusion).run(); }

}  // namespace tilesmith
