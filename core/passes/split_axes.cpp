// The two passes that give a reshape's readers the axes of its source, so that it needs no copy.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>

#include "passes/orders.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/simplify.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// For each dimension, the sizes that it is cut into, outermost first.
using Factors = std::vector<Dims>;
// The same, for those of a stage's axes that are cut.
using Cuts = std::map<int, Dims>;

std::optional<Size> exact_quotient(const Size& a, const Size& b) {
  const Size quotient = floor_div(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

// Cuts a reshape's dimensions wherever its source has a boundary.
std::optional<Factors> factors_of(const Dims& source, const Dims& view) {
  Factors factors;
  auto next = source.begin();
  Size left = 1;  // of the source's current dimension
  for (Size size : view) {
    Dims& own = factors.emplace_back();
    while (size != 1) {
      while (left == 1 && next != source.end()) left = *next++;
      if (left == 1) return std::nullopt;
      const Size piece = own.emplace_back(exact_quotient(size, left) ? left : size);
      const std::optional<Size> rest = exact_quotient(left, piece);
      if (!rest) return std::nullopt;
      size = floor_div(size, piece);
      left = *rest;
    }
    if (own.empty()) own.push_back(1);
  }
  return factors;
}

// One stage that is no window, with an axis for each dimension.
const Stage* plain_stage(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  if (computed == nullptr || computed->stages.size() != 1 || tensor.channels_last) return nullptr;
  const Stage& stage = computed->stages.front();
  for (int d = 0; d < tensor.rank(); ++d) {
    if (stage.store.indices[d].affine != Affine::variable(d) || stage.axes[d].size() != tensor.shape[d]) return nullptr;
  }
  return stage.ordered || !stage.store.guards.empty() ? nullptr : &stage;
}

// How a stage's axes must be cut for `load` to read a reshape's source directly, if it reads with plain axes.
std::optional<Cuts> cuts_for(const Dataflow& flow, const Stage& stage, const Load& load) {
  const FlowTensor& view = flow[load.access.tensor];
  if (view.as<flow::Reshaped>() == nullptr || !load.access.guards.empty() || !load.access.is_affine())
    return std::nullopt;
  const std::optional<Factors> factors = factors_of(flow[view_source(view)].shape, view.shape);
  Cuts cuts;
  size_t rank = stage.axes.size() + view.shape.size();
  for (int d = 0; factors && d < view.rank(); ++d) {
    if ((*factors)[d].size() == 1) continue;
    const Affine& index = load.access.indices[d].affine;
    const int axis = index.is_constant() ? 0 : index.terms().front().variable;
    if (index != Affine::variable(axis) || stage.axes[axis].size() != view.shape[d]) return std::nullopt;
    if (!cuts.emplace(axis, (*factors)[d]).second) return std::nullopt;
    rank += (*factors)[d].size() - 1;
  }
  return cuts.empty() || rank > kMaxRank ? std::nullopt : std::optional(cuts);
}

// Writes a tensor's stage again, with its axes cut.
class AxisCutter {
 public:
  AxisCutter(FlowBuilder& builder, const Stage& before, Cuts cuts)
      : builder_(builder), before_(before), cuts_(std::move(cuts)) {}

  // Nothing if an index would need a coefficient that varies.
  std::optional<Array> run(FlowTensor tensor) && {
    Stage stage{.name = before_.name, .reducer = before_.reducer};
    Dims shape;
    for (int a = 0; a < std::ssize(before_.axes); ++a) {
      const Axis& axis = before_.axes[a];
      Indices& pieces = pieces_.emplace_back();
      Affine& whole = whole_.emplace_back();
      for (const Size& size : cuts_.contains(a) ? cuts_.at(a) : Dims{axis.size()}) {
        const std::string name = axis.name + (cuts_.contains(a) ? fmt::to_string(pieces.size()) : "");
        if (!pieces.empty() && !size.is_fixed()) without_whole_.insert(a);
        pieces.push_back(axis.reduction ? stage.add_reduction(name, size) : stage.add_axis(name, size));
        whole = whole * size.high() + pieces.back();
        if (a >= tensor.rank()) continue;
        stage.store.indices.emplace_back(pieces.back());
        shape.push_back(size);
      }
    }
    // The parts of an expression are met from the leaves up, so a loaded index has its new axes before its load does.
    stage.body = transform(before_.body, std::bind_front(&AxisCutter::moved_part, this));
    stage.epilogue = transform(before_.epilogue, std::bind_front(&AxisCutter::moved_part, this));
    if (!is_affine_) return std::nullopt;
    tensor.definition = flow::Computed{{std::move(stage)}};
    std::swap(tensor.shape, shape);
    return builder_.reshape(builder_.add(std::move(tensor)), shape);
  }

 private:
  Affine moved(const Affine& index) {
    for (const Affine::Term& term : index.terms()) is_affine_ = is_affine_ && !without_whole_.contains(term.variable);
    return index.substitute(whole_);
  }

  Expr moved_part(const Expr& part) {
    if (const auto* value = part.as<AxisValue>()) {
      if (value->varying.is_fixed()) return axis_value(moved(value->value));
      return Expr({part.dtype(), AxisValue{moved(value->value), value->varying}});
    }
    if (part.as<Load>() == nullptr) return part;
    Load load = *part.as<Load>();
    if (cuts_for(builder_.flow(), before_, load) == cuts_) return read_in_pieces(load.access);
    for (Index& index : load.access.indices) index.affine = moved(index.affine);
    for (Guard& guard : load.access.guards) guard.value = moved(guard.value);
    return Expr({part.dtype(), std::move(load)});
  }

  Expr read_in_pieces(const Access& access) {
    const Array view = builder_.array(access.tensor);
    const Dims& source = builder_.flow()[view_source(builder_.definition(view))].shape;
    const Factors factors = factors_of(source, builder_.definition(view).shape).value();
    Dims sizes;
    Indices at;
    for (int d = 0; d < view.rank(); ++d) {
      const Affine& index = access.indices[d].affine;
      const Indices own = factors[d].size() == 1 ? Indices{moved(index)} : pieces_[index.terms().front().variable];
      at.insert(at.end(), own.begin(), own.end());
      sizes.insert(sizes.end(), factors[d].begin(), factors[d].end());
    }
    return builder_.reshape(view, sizes).at(at);
  }

  FlowBuilder& builder_;
  const Stage& before_;
  const Cuts cuts_;
  std::vector<Indices> pieces_;  // by old axis, as is the next
  Indices whole_;
  std::set<int> without_whole_;  // the old axes that are no affine sum of their pieces
  bool is_affine_ = true;
};

using Test = std::function<bool(TensorId old)>;

// Cuts the tensors that pass `may_cut`, where they read a reshape that passes `is_avoided`, or one that a cut has left
// and that passes `goes_on`.
Dataflow with_cut_readers(const Dataflow& flow, const Test& may_cut, const Test& is_avoided, const Test& goes_on) {
  std::set<TensorId> avoided;  // in the new dataflow
  return rewritten(flow, [&](FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const Stage* stage = may_cut(old) ? plain_stage(tensor) : nullptr;
    for (const Load* load : stage != nullptr ? stage->loads() : std::vector<const Load*>()) {
      const auto cuts = avoided.contains(load->access.tensor) ? cuts_for(builder.flow(), *stage, *load) : std::nullopt;
      const std::optional<Array> result = cuts ? AxisCutter(builder, *stage, *cuts).run(tensor) : std::nullopt;
      if (!result) continue;
      if (goes_on(old)) avoided.insert(result->id);
      return *result;
    }
    const bool is_reshape = tensor.as<flow::Reshaped>() != nullptr;
    Array result = builder.add(std::move(tensor));
    if (is_reshape && is_avoided(old)) avoided.insert(result.id);
    return result;
  });
}

bool moves_along(const flow::Indexed& view, int dimension) {
  return std::ranges::any_of(view.indices, [&](const Affine& index) { return index.coefficient(dimension) != 0; });
}

bool is_broadcast(const Dataflow& flow, TensorId id) {
  const auto* view = flow[id].as<flow::Indexed>();
  return view != nullptr && std::ranges::any_of(std::views::iota(0, flow[id].rank()), [&](int d) {
           return flow[id].shape[d] != 1 && !moves_along(*view, d);
         });
}

// A reshape that merges a dimension which its source broadcasts with one that it does not.
bool is_repeat(const Dataflow& flow, TensorId id) {
  const auto* reshaped = flow[id].as<flow::Reshaped>();
  if (reshaped == nullptr || !is_broadcast(flow, reshaped->source)) return false;
  const auto moves = std::bind_front(moves_along, *flow[reshaped->source].as<flow::Indexed>());
  return std::ranges::any_of(reshape_groups(flow[reshaped->source].shape, flow[id].shape), [&](const auto& group) {
    return std::ranges::any_of(group.from, moves) && !std::ranges::all_of(group.from, moves);
  });
}

bool is_view_of_repeat(const Dataflow& flow, TensorId id) {
  const auto* view = flow[id].as<flow::Indexed>();
  return view != nullptr && is_repeat(flow, view->source);
}

// Products read the source of each view that passes the test.
Dataflow past_views(const Dataflow& flow, bool (*test)(const Dataflow&, TensorId)) {
  return rewritten(flow, [&](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    const Dataflow& now = builder.flow();
    const auto from_source = [&](Load load) {
      if (test(now, load.access.tensor)) load.access = access_to_source(now, load.access).value_or(load.access);
      return load;
    };
    const Stage* stage = is_contraction(tensor) ? plain_stage(tensor) : nullptr;
    if (stage != nullptr) tensor.definition = flow::Computed{{with_loads(*stage, from_source)}};
    return builder.add(std::move(tensor));
  });
}

bool all_readers_pass(const Readers& readers, TensorId id, const Test& test) {
  return std::ranges::all_of(readers[id.index()], [&](TensorId reader) { return reader.valid() && test(reader); });
}

}  // namespace

Dataflow split_axes(const Dataflow& flow) {
  const Readers readers = readers_of(flow);
  const Test is_light = [&](TensorId id) { return plain_stage(flow[id]) != nullptr && !is_contraction(flow[id]); };
  const Test has_light_readers = [&](TensorId id) { return all_readers_pass(readers, id, is_light); };
  std::vector<Order> orders;
  const Test needs_copy = [&](TensorId id) {
    if (!has_light_readers(id)) return false;
    if (orders.empty()) orders = choose_orders(flow, fuse(flow, true));
    return !orders[id.index()].is_view;
  };
  return with_cut_readers(flow, is_light, needs_copy, has_light_readers);
}

Dataflow read_repeats_in_place(const Dataflow& flow) {
  bool has_repeat = false;
  for (size_t t = 0; t < flow.tensors.size(); ++t) has_repeat = has_repeat || is_repeat(flow, TensorId(t));
  if (!has_repeat || !varies(flow)) return flow;
  const Dataflow exposed = past_views(flow, is_view_of_repeat);
  const Readers readers = readers_of(exposed);
  const Test is_plain = [&](TensorId id) { return plain_stage(exposed[id]) != nullptr; };
  const Test has_plain_readers = [&](TensorId id) { return all_readers_pass(readers, id, is_plain); };
  const Test is_avoided = [&](TensorId id) { return is_repeat(exposed, id) && has_plain_readers(id); };
  // Past the broadcast, the indices themselves show that the repeats are rows of one product.
  return past_views(with_cut_readers(exposed, is_plain, is_avoided, has_plain_readers), is_broadcast);
}

}  // namespace tilesmith
