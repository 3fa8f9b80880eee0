#include "passes/orders.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "passes/patterns.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

// No vector runs along fewer channels. An image with fewer keeps its order, so that padding it copies whole rows.
constexpr int64_t kFewestVectorChannels = 8;

Dims channels_last_strides(const Dims& shape) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return dense_steps(shape, order);
}

// Dense strides in the order of `weights`. A dimension whose weight is 0 keeps its place.
Dims strides_ordered_by(const Dims& shape, const Strides& weights) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  const std::vector<int> sorted = memory_order(weights);
  auto next = sorted.begin();
  for (int& dimension : order) {
    if (weights[dimension] != 0) dimension = *next++;
  }
  // A size that varies does not go innermost in the place of a fixed one, whose readers would then have to gather.
  const auto inner = std::ranges::find_if(order.rbegin(), order.rend(), [&](int d) { return shape[d] != 1; });
  const bool is_ragged = inner != order.rend() && !shape[*inner].is_fixed();
  if (is_ragged && shape.back().is_fixed() && shape.back().fixed() >= kFewestVectorChannels)
    return row_major_steps(shape);
  return dense_steps(shape, order);
}

// Whether a slice keeps each dimension in its place.
bool keeps_dimensions(const flow::Indexed& view, int rank) {
  if (std::ssize(view.indices) != rank) return false;
  for (int d = 0; d < rank; ++d) {
    if (!view.indices[d].is_constant() && view.indices[d].terms().front().variable != d) return false;
  }
  return true;
}

// The tensors that a convolution or pooling reads, directly or through steps that keep the dimensions apart.
std::vector<bool> feeding_windows(const Dataflow& flow) {
  std::vector<bool> feeds(flow.tensors.size());
  for (size_t t = feeds.size(); t-- > 0;) {
    const FlowTensor& tensor = flow.tensors[t];
    const auto* view = tensor.as<flow::Indexed>();
    const bool passes_on = elementwise_stage(tensor) != nullptr || tensor.as<flow::Joined>() != nullptr ||
                           (view != nullptr && keeps_dimensions(*view, tensor.rank()));
    if (!tensor.channels_last && !(feeds[t] && passes_on)) continue;
    for (const TensorId operand : tensor.operands()) {
      const Dims& shape = flow[operand].shape;
      if (shape.size() == tensor.shape.size() && shape.size() > 2 && shape[1].typical() >= kFewestVectorChannels) {
        feeds[operand.index()] = true;
      }
    }
  }
  return feeds;
}

// For each dimension that a stage stores to, how far a step along it moves in what `load` reads.
// The strides are at their bounds, where no two dimensions that can exceed 1 have the same.
Strides steps_in_source(const Stage& stage, const Load& load, const Dims& shape, const Strides& strides) {
  Strides by_axis(stage.axes.size());
  const auto note = [&](const Affine& index, int64_t stride) {
    for (const Affine::Term& term : index.terms()) {
      if (stage.axes[term.variable].extent > 1) by_axis[term.variable] = std::max(by_axis[term.variable], stride);
    }
  };
  for (size_t d = 0; d < strides.size(); ++d) {
    if (shape[d] == 1) continue;
    note(load.access.indices[d].affine, strides[d]);
    visit(load.access.indices[d].loaded, [&](const Expr& part) {
      if (const auto* axis = part.as<AxisValue>()) note(axis->value, strides[d]);
      if (part.as<Load>() == nullptr) return;
      for (const Index& index : part.as<Load>()->access.indices) note(index.affine, strides[d]);
    });
  }
  Strides steps;
  for (const Index& index : stage.store.indices) {
    int64_t& step = steps.emplace_back();
    for (const Affine::Term& term : index.affine.terms()) step = std::max(step, by_axis[term.variable]);
  }
  return steps;
}

class OrderChooser {
 public:
  OrderChooser(const Dataflow& flow, const Fusion& fusion)
      : flow_(flow), fusion_(fusion), feeds_(feeding_windows(flow)) {}

  std::vector<Order> run() && {
    for (size_t t = 0; t < flow_.tensors.size(); ++t) orders_.push_back(choose(TensorId(t)));
    return std::move(orders_);
  }

 private:
  Order choose(TensorId id) const {
    const FlowTensor& tensor = flow_[id];
    const bool feeds = feeds_[id.index()];
    if (const TensorId source = view_source(tensor); source.valid()) {
      if (auto view = view_placement(flow_, tensor, {orders_[source.index()].strides})) return {view->strides, true};
      if (feeds && reshaped_strides(tensor.shape, channels_last_strides(tensor.shape), flow_[source].shape)) {
        return {channels_last_strides(tensor.shape)};
      }
    } else if (tensor.as<flow::Joined>() != nullptr) {
      return {feeds ? channels_last_strides(tensor.shape) : like_largest_part(tensor)};
    } else if (tensor.as<flow::Computed>() != nullptr) {
      if (tensor.channels_last) return {channels_last_strides(tensor.shape)};
      // What a product's epilogue stores should run along the product's own vectors.
      const bool follows_product = fusion_.is_result(id) && fusion_.is_heavy[id.index()];
      if (feeds && !is_contraction(tensor) && !follows_product) return {channels_last_strides(tensor.shape)};
      if (!is_contraction(tensor)) return {like_main_operand(id)};
    }
    return {row_major_steps(tensor.shape)};
  }

  Dims like_largest_part(const FlowTensor& tensor) const {
    const TensorId part = std::ranges::max(tensor.as<flow::Joined>()->parts, {}, [&](TensorId id) {
      return is_fixed(flow_, id) ? 0 : typical_count(flow_[id]);
    });
    Strides weights = bound_shape(orders_[part.index()].strides);
    for (int d = 0; d < tensor.rank(); ++d) weights[d] *= flow_[part].shape[d] != 1 ? 1 : 0;
    return strides_ordered_by(tensor.shape, weights);
  }

  // The main operand varies along the most dimensions. Of equals, it is the latest in the same task.
  Dims like_main_operand(TensorId id) const {
    const Stage& stage = flow_[id].as<flow::Computed>()->stages.front();
    Strides best(flow_[id].rank());
    std::tuple<int64_t, bool, TensorId> best_rank;
    for (const Load* load : stage.loads()) {
      const TensorId source = load->access.tensor;
      if (!source.valid() || is_fixed(flow_, source)) continue;
      Strides steps = steps_in_source(stage, *load, flow_[source].shape, bound_shape(orders_[source.index()].strides));
      const std::tuple rank(std::ssize(steps) - std::ranges::count(steps, 0),
                            fusion_.result_of[source.index()] == fusion_.result_of[id.index()], source);
      if (rank <= best_rank) continue;
      best = std::move(steps);
      best_rank = rank;
    }
    return strides_ordered_by(flow_[id].shape, best);
  }

  const Dataflow& flow_;
  const Fusion& fusion_;
  const std::vector<bool> feeds_;
  std::vector<Order> orders_;
};

}  // namespace

std::optional<Placement> view_placement(const Dataflow& flow, const FlowTensor& view, const Placement& source) {
  if (const auto* reshaped = view.as<flow::Reshaped>()) {
    std::optional<Dims> strides = reshaped_strides(flow[reshaped->source].shape, source.strides, view.shape);
    return strides ? std::optional(Placement{std::move(*strides), source.offset}) : std::nullopt;
  }
  const auto& [id, indices, starts] = *view.as<flow::Indexed>();
  Placement placement{Dims(view.rank()), source.offset};
  for (size_t d = 0; d < indices.size(); ++d) {
    placement.offset += source.strides[d] * (indices[d].constant() + (starts.empty() ? 0 : starts[d]));
    for (const auto [own, step] : indices[d].terms()) placement.strides[own] += source.strides[d] * step;
  }
  return placement;
}

std::vector<Order> choose_orders(const Dataflow& flow, const Fusion& fusion) {
  return OrderChooser(flow, fusion).run();
}

}  // namespace tilesmith
