#include "passes/precision.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/conversion.h"
#include "compute/product.h"
#include "passes/patterns.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"

namespace tilesmith {
namespace {

constexpr int64_t kShortestSum = 8;  // along one axis, so that no common window counts

// A float32 load, or the cast of a 16-bit one.
bool can_round(const Dataflow& flow, const Factor& factor) {
  const Access& access = factor.load()->access;
  const auto* fixed = flow[access.tensor].as<flow::Fixed>();
  if (!access.is_affine() || (fixed != nullptr && fixed->is_table)) return false;
  return factor.is_plain() || (is_float(factor.stored_type()) && byte_size(factor.stored_type()) == 2 &&
                               factor.scales.empty() && factor.zero_points.empty());
}

bool gains(const Dataflow& flow, const Stage& stage, const Product& product) {
  if (product.dtype != DType::Float32 || !product.has_two_operands()) return false;
  if (!std::ranges::all_of(product.factors, [&](const Factor& factor) { return can_round(flow, factor); }))
    return false;
  const std::vector<AxisRole> roles = product.roles(stage);
  bool is_long = false;
  bool reuses = false;
  for (size_t axis = 0; axis < roles.size(); ++axis) {
    const int64_t extent = stage.axes[axis].extent;  // the bound, since long runs are those that take the time
    is_long = is_long || (roles[axis] == AxisRole::Summed && extent >= kShortestSum);
    reuses = reuses || (roles[axis] == AxisRole::Column && extent > 1);
  }
  return is_long && reuses;
}

class Rounder {
 public:
  Rounder(const Dataflow& flow, DType precision)
      : before_(flow), precision_(precision), stakes_(last_bit_stakes(flow, ValueFacts(flow))) {}

  Array visit(FlowBuilder& builder, TensorId old, FlowTensor tensor) {
    const bool jumps = stakes_[old.index()] == Stake::Jump;
    if (!is_contraction(tensor) || (jumps && must_stay_exact(before_, before_[old], Stake::Jump))) {
      return builder.add(std::move(tensor));
    }
    builder.set_origins({});  // a rounding is no node's, and goes with whichever neighbour can take it
    for (Stage& stage : std::get<flow::Computed>(tensor.definition).stages) {
      const std::optional<Product> product = match_product(stage);
      if (!product || !gains(builder.flow(), stage, *product)) continue;
      const Expr first = rounded_read(builder, product->factors[0]);
      stage.body = first * rounded_read(builder, product->factors[1]);
    }
    return builder.add(std::move(tensor));
  }

 private:
  Expr rounded_read(FlowBuilder& builder, const Factor& factor) {
    Load load = *factor.load();
    load.access.tensor = rounded(builder, load.access.tensor);
    load.fill = make_scalar(precision_, to_double(factor.stored_type(), load.fill));
    return cast(DType::Float32, Expr({precision_, std::move(load)}));
  }

  // Behind any views, so that the task that computes the values can round them as it stores them.
  TensorId rounded(FlowBuilder& builder, TensorId id) {
    FlowTensor source = builder.flow()[id];
    if (source.dtype == precision_) return id;
    if (const auto found = rounded_.find(id); found != rounded_.end()) return found->second;
    Array result;
    if (const auto* fixed = source.as<flow::Fixed>()) {
      const auto value = [wide = fixed->value, dtype = precision_] { return converted_floats(wide(), dtype); };
      result = builder.deferred_constant(precision_, fixed_shape(source.shape), value);
    } else if (view_source(source).valid()) {
      const TensorId inner = rounded(builder, view_source(source));
      source.dtype = precision_;
      result = builder.add(with_operands(std::move(source), [&](TensorId) { return inner; }));
    } else {
      result = builder.map("round", {builder.array(id)}, [&](const auto& e) { return cast(precision_, e[0]); });
    }
    return rounded_[id] = result.id;
  }

  const Dataflow& before_;
  const DType precision_;
  const std::vector<Stake> stakes_;
  std::map<TensorId, TensorId> rounded_;  // in the new dataflow
};

}  // namespace

Dataflow round_products(const Dataflow& flow, DType precision) {
  Rounder rounder(flow, precision);
  return rewritten(flow, std::bind_front(&Rounder::visit, &rounder));
}

}  // namespace tilesmith
