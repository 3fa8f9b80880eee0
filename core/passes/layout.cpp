#include "passes/layout.h"

#include "passes/rewrite.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// Where a view's source must lie for the view to lie at `placement`, if the view shows each element once.
std::optional<Placement> source_placement(const Dataflow& flow, const FlowTensor& view, const Placement& placement) {
  if (const auto* reshaped = view.as<flow::Reshaped>()) {
    std::optional<Dims> strides = reshaped_strides(view.shape, placement.strides, flow[reshaped->source].shape);
    return strides ? std::optional(Placement{std::move(*strides), placement.offset}) : std::nullopt;
  }
  const std::optional<std::vector<int>> inverse = inverse_permutation(flow, view);
  if (!inverse) return std::nullopt;
  Placement source{.offset = placement.offset};
  for (const int dimension : *inverse) source.strides.push_back(placement.strides[dimension]);
  return source;
}

bool keeps_innermost(const Dims& shape, const Dims& wanted, const Dims& offered) {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && wanted[d] == 1) return offered[d] == 1;
  }
  return true;
}

bool is_same_place(const Dims& shape, const Placement& a, const Placement& b) {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && a.strides[d] != b.strides[d]) return false;
  }
  return a.offset == b.offset;
}

Placement at_capacity(const GrowingState& state) { return {dims_of(row_major_strides(state.capacity))}; }

class Planner {
 public:
  Planner(const Dataflow& flow, const Fusion& fusion)
      : flow_(flow), fusion_(fusion), orders_(choose_orders(flow, fusion)), readers_(readers_of(flow)) {
    layout_.locations.resize(flow.tensors.size());
  }

  Layout run(std::span<const GrowingState> growing) && {
    std::vector<Placement> outputs;
    for (const FlowPort& port : flow_.outputs) outputs.push_back({row_major_steps(flow_[port.tensor].shape)});
    for (const GrowingState& state : growing) {
      outputs[state.ports.output] = at_capacity(state);
      location(flow_.inputs[state.ports.input].tensor) = {StorageId(state.ports.output), at_capacity(state)};
    }
    for (int i = 0; i < std::ssize(flow_.outputs); ++i) {
      const TensorId id = flow_.outputs[i].tensor;
      layout_.storages.push_back(id);
      if (flow_[id].size() != 0) fill(id, {StorageId(i), outputs[i]}, {});
    }
    // Backwards, so that a whole has its place before its parts ask for theirs.
    for (size_t t = flow_.tensors.size(); t-- > 0;) {
      if (!orders_[t].is_view) settle(TensorId(t));
    }
    for (size_t t = 0; t < flow_.tensors.size(); ++t) {
      if (orders_[t].is_view) follow_source(TensorId(t));
    }
    // The past of a state that grows is where it belongs.
    std::erase_if(layout_.copies, [&](const Copy& copy) {
      const Location& source = location(copy.source);
      return source.storage == copy.target.storage &&
             is_same_place(flow_[copy.source].shape, source.placement, copy.target.placement);
    });
    return std::move(layout_);
  }

 private:
  Location& location(TensorId id) { return layout_.locations[id.index()]; }

  Location new_storage(TensorId id, Dims strides) {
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
    location(id) = new_storage(id, row_major_steps(view.shape));
    const Location target{location(id).storage, {row_major_steps(flow_[view_source(view)].shape)}};
    layout_.copies.push_back({view_source(view), target, id});
  }

  const Dataflow& flow_;
  const Fusion& fusion_;
  const std::vector<Order> orders_;
  const Readers readers_;
  Layout layout_;
};

}  // namespace

bool only_appends(const Dataflow& flow, const GrowingState& state) {
  const TensorId past = flow.inputs[state.ports.input].tensor;
  if (flow[past].size() == 0) return true;
  TensorId id = flow.outputs[state.ports.output].tensor;
  std::optional<Placement> placement = at_capacity(state);
  while (placement && id != past) {
    if (const auto* joined = flow[id].as<flow::Joined>()) {
      id = joined->parts.front();
      continue;
    }
    if (!view_source(flow[id]).valid()) return false;
    placement = source_placement(flow, flow[id], *placement);
    id = view_source(flow[id]);
  }
  return placement && flow[past].shape.size() == state.capacity.size() &&
         is_same_place(flow[past].shape, *placement, at_capacity(state));
}

Layout lay_out(const Dataflow& flow, const Fusion& fusion, std::span<const GrowingState> growing) {
  return Planner(flow, fusion).run(growing);
}

}  // namespace tilesmith
