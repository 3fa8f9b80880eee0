#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "passes/orders.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// For each dimension or axis, the sizes that it is cut into, outermost first.
using Factors = std::vector<Shape>;

// Cuts a reshape's dimensions wherever its source has a boundary.
std::optional<Factors> factors_of(const Shape& source, const Shape& view) {
  Factors factors;
  auto next = source.begin();
  int64_t left = 1;  // of the source's current dimension
  for (int64_t size : view) {
    Shape& own = factors.emplace_back();
    while (size > 1) {
      while (left == 1) left = *next++;
      const int64_t piece = own.emplace_back(std::min(size, left));
      if (size % piece != 0 || left % piece != 0) return std::nullopt;
      size /= piece;
      left /= piece;
    }
    if (own.empty()) own.push_back(1);
  }
  return factors;
}

// One stage that is no product, with an axis for each dimension.
const Stage* light_stage(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  if (computed == nullptr || computed->stages.size() != 1 || is_contraction(tensor) || tensor.channels_last)
    return nullptr;
  const Stage& stage = computed->stages.front();
  for (int d = 0; d < tensor.rank(); ++d) {
    if (stage.store.indices[d].affine != Affine::variable(d) || stage.axes[d].extent != tensor.shape[d]) return nullptr;
  }
  return stage.ordered || !stage.store.guards.empty() ? nullptr : &stage;
}

// How a stage's axes must be cut for `load` to read a reshape's source directly, if it reads with plain axes.
std::optional<std::map<int, Shape>> cuts_for(const Dataflow& flow, const Stage& stage, const Load& load) {
  const FlowTensor& view = flow[load.access.tensor];
  if (view.as<flow::Reshaped>() == nullptr || !load.access.guards.empty() || !load.access.is_affine())
    return std::nullopt;
  const std::optional<Factors> factors = factors_of(flow[view_source(view)].shape, view.shape);
  std::map<int, Shape> cuts;
  size_t rank = stage.axes.size() + view.shape.size();
  for (int d = 0; factors && d < view.rank(); ++d) {
    if ((*factors)[d].size() == 1) continue;
    const Affine& index = load.access.indices[d].affine;
    const int axis = index.is_constant() ? 0 : index.terms().front().variable;
    if (index != Affine::variable(axis) || stage.axes[axis].extent != view.shape[d]) return std::nullopt;
    if (!cuts.emplace(axis, (*factors)[d]).second) return std::nullopt;
    rank += (*factors)[d].size() - 1;
  }
  return cuts.empty() || rank > kMaxRank ? std::nullopt : std::optional(cuts);
}

Array with_cut_axes(FlowBuilder& builder, FlowTensor tensor, const std::map<int, Shape>& cuts) {
  const Stage before = *light_stage(tensor);
  Stage stage{.name = before.name, .reducer = before.reducer};
  std::vector<Indices> pieces;
  Indices whole;
  Shape shape;
  for (int a = 0; a < std::ssize(before.axes); ++a) {
    pieces.emplace_back();
    whole.emplace_back();
    for (const int64_t size : cuts.contains(a) ? cuts.at(a) : Shape{before.axes[a].extent}) {
      const std::string name = before.axes[a].name + (cuts.contains(a) ? fmt::to_string(pieces[a].size()) : "");
      pieces[a].push_back(before.axes[a].reduction ? stage.add_reduction(name, size) : stage.add_axis(name, size));
      whole[a] = whole[a] * size + pieces[a].back();
      if (a >= tensor.rank()) continue;
      stage.store.indices.emplace_back(pieces[a].back());
      shape.push_back(size);
    }
  }
  // The parts of an expression are met from the leaves up, so a loaded index has its new axes before its load does.
  const auto move = [&](const Expr& part) {
    if (const auto* value = part.as<AxisValue>()) return axis_value(value->value.substitute(whole));
    const auto* load = part.as<Load>();
    if (load == nullptr) return part;
    Load moved = *load;
    for (Index& index : moved.access.indices) index.affine = index.affine.substitute(whole);
    for (Guard& guard : moved.access.guards) guard.value = guard.value.substitute(whole);
    if (cuts_for(builder.flow(), before, *load) != cuts) return Expr({part.dtype(), std::move(moved)});
    const Array view = builder.array(load->access.tensor);
    const Factors factors = factors_of(builder.flow()[view_source(builder.definition(view))].shape, view.shape).value();
    Shape sizes;
    Indices at;
    for (int d = 0; d < view.rank(); ++d) {
      const Indices own = factors[d].size() == 1 ? Indices{moved.access.indices[d].affine}
                                                 : pieces[load->access.indices[d].affine.terms().front().variable];
      at.insert(at.end(), own.begin(), own.end());
      sizes.insert(sizes.end(), factors[d].begin(), factors[d].end());
    }
    return builder.reshape(view, sizes).at(at);
  };
  stage.body = transform(before.body, move);
  stage.epilogue = transform(before.epilogue, move);
  tensor.definition = flow::Computed{{std::move(stage)}};
  std::swap(tensor.shape, shape);
  return builder.reshape(builder.add(std::move(tensor)), shape);
}

}  // namespace

Dataflow split_axes(const Dataflow& flow) {
  const Readers readers = readers_of(flow);
  const auto is_light = [&](TensorId id) { return id.valid() && light_stage(flow[id]) != nullptr; };
  std::vector<Order> orders;
  std::set<TensorId> avoided;  // reshapes of the new dataflow that would need a copy
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const bool only_light_readers = std::ranges::all_of(readers[old.index()], is_light);
    const Stage* stage = light_stage(tensor);
    for (const Load* load : stage != nullptr ? stage->loads() : std::vector<const Load*>()) {
      const auto cuts = avoided.contains(load->access.tensor) ? cuts_for(builder.flow(), *stage, *load) : std::nullopt;
      if (!cuts) continue;
      Array result = with_cut_axes(builder, tensor, *cuts);
      if (only_light_readers) avoided.insert(result.id);
      return result;
    }
    const bool is_candidate = tensor.as<flow::Reshaped>() != nullptr && only_light_readers;
    Array result = builder.add(std::move(tensor));
    if (is_candidate && orders.empty()) orders = choose_orders(flow, fuse(flow, true));
    if (is_candidate && !orders[old.index()].is_view) avoided.insert(result.id);
    return result;
  });
}

}  // namespace tilesmith
