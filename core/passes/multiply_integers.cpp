// With zero points za and zb, and K terms:
//
//   sum (a - za) * (b - zb)  =  sum a * b  -  za * sum b  -  zb * (sum a - K * za)
//
// The first sum is what dot instructions compute. The others are stages of the same task, and that of the weights is
// computed ahead of time. Padding holds the zero point. All of it may wrap in int32, since the result does not.
//
// A dot instruction needs many filters for each input. With few, as in a depthwise convolution, the centred integers
// are multiplied as floats instead, which is as exact while the sum stays within 2^24.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compute/narrow_product.h"
#include "compute/product.h"
#include "passes/patterns.h"
#include "passes/quantized_forms.h"
#include "passes/quantized_passes.h"
#include "passes/rewrite.h"
#include "passes/views.h"

namespace tilesmith {
namespace {

constexpr int64_t kFewestDotFilters = 4;
constexpr double kLargestExactFloat = 0x1p24;
constexpr double kLargestInt32 = 0x1p31 - 1;

// What a product reads: a widening, maybe behind views or inside a border of zeros.
struct Operand {
  Conversion widening;
  std::optional<FlowTensor> border;
  std::vector<int> origins;
  bool is_constant = false;
  std::optional<Indices> in_scale;  // in the result's dimensions
  Array narrow;                     // what the new product loads
};

std::optional<Operand> operand_behind(const Dataflow& flow, TensorId id) {
  Operand operand;
  const Stage* stage = elementwise_stage(flow[id]);
  if (const Load* inside = stage != nullptr ? stage->body.as<Load>() : nullptr) {
    if (!inside->access.is_affine() || inside->fill != Scalar{}) return std::nullopt;
    operand.border = flow[id];
    id = inside->access.tensor;
  } else {
    id = view_base(flow, id);
  }
  const std::optional<Conversion> widening = as_widening(flow, flow[id]);
  if (!widening) return std::nullopt;
  operand.widening = *widening;
  operand.origins = flow[id].origins;
  operand.is_constant = is_fixed(flow, widening->source.id);
  return operand;
}

Indices affine_parts(const Access& access) {
  Indices indices;
  for (const Index& index : access.indices) indices.push_back(index.affine);
  return indices;
}

// The element of the widening that a load of the product means.
std::optional<Indices> in_widening(const Dataflow& flow, const Operand& operand, const Access& access) {
  if (!access.is_affine() || !access.guards.empty()) return std::nullopt;
  if (operand.border) {
    return affine_parts(substitute(elementwise_stage(*operand.border)->body.as<Load>()->access, affine_parts(access)));
  }
  const std::optional<Access> base = access_to_base(flow, access);
  return base ? std::optional(affine_parts(*base)) : std::nullopt;
}

bool moves_within_sum(const Stage& stage, const std::optional<Array>& parameter, const Indices& at) {
  const auto is_summed = [&](const Affine::Term& term) {
    return stage.axes[term.variable].reduction && stage.axes[term.variable].extent > 1;
  };
  const Indices own = parameter ? affine_parts(parameter->broadcast(at).as<Load>()->access) : Indices();
  return std::ranges::any_of(own, [&](const Affine& index) { return std::ranges::any_of(index.terms(), is_summed); });
}

// A parameter's indices in terms of the dimensions that the stage stores to.
std::optional<Indices> in_result(const Stage& stage, const Expr& parameter) {
  Indices indices;
  for (const Affine& own : affine_parts(parameter.as<Load>()->access)) {
    const Affine index = without_unit_axes(own, stage);
    const auto is_same = [&](const Index& stored) { return without_unit_axes(stored.affine, stage) == index; };
    const auto found = std::ranges::find_if(stage.store.indices, is_same);
    if (!index.is_constant() && found == stage.store.indices.end()) return std::nullopt;
    indices.push_back(index.is_constant() ? index
                                          : Affine::variable(static_cast<int>(found - stage.store.indices.begin())));
  }
  return indices;
}

double largest_centred(const Conversion& widening) {
  const DType dtype = widening.source.dtype;
  const double values = std::exp2(traits_of(dtype).bits);
  return !widening.zero_point && is_signed_integer(dtype) ? values / 2 : values - 1;
}

bool is_zero_stage(const Stage& stage) {
  return !stage.reducer && stage.body.as<Literal>() != nullptr && stage.body.as<Literal>()->value == Scalar{};
}

class IntegerProduct {
 public:
  IntegerProduct(FlowBuilder& builder, FlowTensor tensor) : builder_(builder), tensor_(std::move(tensor)) {}

  // Why it stays as it is: empty if nothing that it reads is quantised.
  std::optional<std::string> obstacle() {
    const auto first = std::ranges::find_if_not(stages(), is_zero_stage);
    const auto factors = product_factors(*first);
    if (!factors) return "";
    read_ = {factors->first->access.tensor, factors->second->access.tensor};
    const std::array found{operand_behind(builder_.flow(), read_[0]), operand_behind(builder_.flow(), read_[1])};
    if (!found[0] || !found[1]) {
      const std::optional<Operand>& one = found[0] ? found[0] : found[1];
      if (!one || !one->widening.scale) return "";
      return one->is_constant ? "only its weights are quantised" : "only one of its operands is quantised";
    }
    operands_ = {*found[0], *found[1]};
    for (const Operand& operand : operands_) {
      const DType dtype = operand.widening.source.dtype;
      if (is_float(dtype) || byte_size(dtype) > 1) return fmt::format("an operand holds {}", to_string(dtype));
    }
    for (const Stage& stage : stages()) {
      if (is_zero_stage(stage)) continue;
      if (std::optional<std::string> reason = obstacle_in(stage)) return reason;
    }
    if (is_float(tensor_.dtype) && largest_sum_ > kLargestInt32) return "its sums could overflow int32";
    return std::nullopt;
  }

  Array rewrite() {
    const std::vector<int> origins =
        merged_origins(tensor_.origins, merged_origins(operands_[0].origins, operands_[1].origins));
    builder_.set_origins(origins);
    const bool as_floats = most_filters_ < kFewestDotFilters && largest_sum_ <= kLargestExactFloat;
    for (Operand& operand : operands_) as_floats ? centre(operand) : keep_narrow(operand);
    FlowTensor sums = tensor_;
    sums.dtype = as_floats ? DType::Float32 : DType::Int32;
    sums.origins = origins;
    if (!sums.title.empty()) sums.title.operation.insert(0, "int8 ");
    for (Stage& stage : std::get<flow::Computed>(sums.definition).stages) rewrite(stage, sums.dtype);
    const Array result = builder_.add(std::move(sums));

    std::optional<Array> scale;
    for (const Operand& operand : operands_) {
      if (!operand.in_scale) continue;
      const Array own = scale_of_result(operand);
      scale = scale ? builder_.apply(Op::Mul, {*scale, own}) : own;
    }
    if (scale) {
      return builder_.map("scale", {result, *scale}, [](const auto& e) { return cast(DType::Float32, e[0]) * e[1]; });
    }
    if (result.dtype == tensor_.dtype) return result;
    return builder_.map("cast", {result}, [&](const auto& e) { return cast(tensor_.dtype, e[0]); });
  }

 private:
  const std::vector<Stage>& stages() const { return tensor_.as<flow::Computed>()->stages; }

  static const Load& factor(const Stage& stage, size_t side) {
    return *stage.body.as<Apply>()->operands[side].as<Load>();
  }

  std::optional<std::string> obstacle_in(const Stage& stage) {
    const std::string irregular = "its scales or zero points do not follow its rows or columns";
    if (!product_factors(stage) || stage.epilogue || stage.ordered) return irregular;
    for (size_t side = 0; side < operands_.size(); ++side) {
      Operand& operand = operands_[side];
      const auto& [source, scale, zero_point, dtype] = operand.widening;
      const Access& access = factor(stage, side).access;
      const std::optional<Indices> at =
          access.tensor == read_[side] ? in_widening(builder_.flow(), operand, access) : std::nullopt;
      if (!at || moves_within_sum(stage, scale, *at) || moves_within_sum(stage, zero_point, *at)) {
        return "a scale or a zero point changes within its sums";
      }
      if (operand.border && zero_point && zero_point->size() != 1) return irregular;
      if (!scale) continue;
      const std::optional<Indices> in_scale = in_result(stage, scale->broadcast(*at));
      if (!in_scale || (operand.in_scale && operand.in_scale != in_scale)) return irregular;
      operand.in_scale = in_scale;
    }
    note_sizes(stage);
    return std::nullopt;
  }

  void note_sizes(const Stage& stage) {
    largest_sum_ =
        std::max(largest_sum_, static_cast<double>(stage.reduction_size()) * largest_centred(operands_[0].widening) *
                                   largest_centred(operands_[1].widening));
    const std::vector<AxisRole> roles = match_product(stage).value().roles(stage);
    const AxisRole of_weights = operands_[0].is_constant ? AxisRole::Row : AxisRole::Column;
    int64_t filters = 1;
    for (size_t axis = 0; axis < roles.size(); ++axis)
      filters *= roles[axis] == of_weights ? stage.axes[axis].size().typical() : 1;
    most_filters_ = std::max(most_filters_, filters);
  }

  // The operand's border around `inside`.
  Array bordered(const Operand& operand, const Array& inside, double fill) {
    if (!operand.border) return inside;
    return builder_.add(retyped_move(
                            *operand.border, inside.dtype, [&](TensorId) { return inside.id; },
                            [&](double) { return std::optional(fill); })
                            .value());
  }

  void centre(Operand& operand) {
    Conversion centring{operand.widening.source, std::nullopt, std::exchange(operand.widening.zero_point, {})};
    operand.narrow = bordered(operand, add_widening(builder_, centring), 0);
  }

  // Weights become signed, as x86's instruction wants them. A zero point of 128 then costs nothing.
  void sign_weights(Conversion& weights) {
    const auto shifted = [&](const Array& values) {
      return builder_.map("weights", {values}, [](const auto& e) {
        return cast(DType::Int8, cast(DType::Int32, e[0]) - literal(DType::Int32, 128.0));
      });
    };
    weights.source = shifted(weights.source);
    weights.zero_point = shifted(weights.zero_point ? *weights.zero_point : builder_.scalar(DType::UInt8, 0));
  }

  void keep_narrow(Operand& operand) {
    Conversion& widening = operand.widening;
    if (operand.is_constant && widening.source.dtype == DType::UInt8) sign_weights(widening);
    if (is_zero_point_zero(builder_.flow(), widening)) widening.zero_point.reset();
    const std::optional<Array>& zero_point = widening.zero_point;
    const std::optional<TensorData> known = zero_point && operand.border ? builder_.known(*zero_point) : std::nullopt;
    if (!operand.border || !zero_point || known) {
      operand.narrow = bordered(operand, widening.source, known ? known->real_at(0) : 0);
      return;
    }
    // Only a run knows what the padding holds.
    const Load& inside = *elementwise_stage(*operand.border)->body.as<Load>();
    operand.narrow = builder_.compute("pad", operand.border->shape, [&](Stage&, const Indices&) {
      Load load{{widening.source.id, inside.access.indices, inside.access.guards}};
      Expr value({widening.source.dtype, std::move(load)});
      for (const Guard& guard : inside.access.guards) {
        const Expr position = axis_value(guard.value);
        const Expr holds = compute(Op::And, {compute(Op::LessEqual, {axis_value(0), position}),
                                             compute(Op::Less, {position, size_value(guard.size())})});
        value = select(holds, value, zero_point->at(Indices(zero_point->rank())));
      }
      return value;
    });
  }

  // The sum of one factor over the reduction, times a scalar that is known ahead if there is one.
  Expr summed(const Stage& stage, const Expr& load, const std::optional<Array>& times = std::nullopt) {
    OperandSum sum = operand_sum(stage, load);
    if (times) sum.stage.epilogue = reduced(DType::Int32) * cast(DType::Int32, times->at(Indices(times->rank())));
    sum.stage.name = "offset";
    FlowTensor tensor{sum.stage.name, DType::Int32, sum.shape, flow::Computed{{sum.stage}}};
    tensor.keeps_narrow = is_fixed(builder_.flow(), load.as<Load>()->access.tensor);
    return builder_.add(std::move(tensor)).gather(sum.at);
  }

  void rewrite(Stage& stage, DType dtype) {
    if (is_zero_stage(stage)) {
      stage.body = literal(dtype, 0.0);
      return;
    }
    std::array<Expr, 2> loads, zero_points;
    for (size_t side = 0; side < operands_.size(); ++side) {
      const Operand& operand = operands_[side];
      const Access& access = factor(stage, side).access;
      const Indices at = in_widening(builder_.flow(), operand, access).value();
      loads[side] = operand.narrow.at(operand.border ? affine_parts(access) : at);
      if (const std::optional<Array>& zero = operand.widening.zero_point)
        zero_points[side] = cast(dtype, zero->broadcast(at));
    }
    stage.body = cast(dtype, loads[0]) * cast(dtype, loads[1]);
    const size_t b = operands_[0].is_constant ? 0 : 1;  // the weights, if either is
    const size_t a = 1 - b;
    Expr total = reduced(dtype);
    if (const std::optional<Array>& za = operands_[a].widening.zero_point) {
      const bool is_known = za->size() == 1 && builder_.is_constant(*za);
      total = total - (is_known ? summed(stage, loads[b], za) : zero_points[a] * summed(stage, loads[b]));
    }
    if (zero_points[b]) {
      Expr centred = summed(stage, loads[a]);
      if (zero_points[a]) centred = centred - zero_points[a] * cast(dtype, size_value(term_count(stage)));
      total = total - zero_points[b] * centred;
    }
    if (total.as<Reduced>() == nullptr) stage.epilogue = total;
  }

  // It broadcasts against the result.
  Array scale_of_result(const Operand& operand) {
    const Array& scale = operand.widening.scale.value();
    if (scale.size() == 1) return builder_.reshape(scale, {});
    Dims shape(tensor_.shape.size(), 1);
    for (const Affine& index : operand.in_scale.value()) {
      for (const Affine::Term& term : index.terms()) shape[term.variable] = tensor_.shape[term.variable];
    }
    return builder_.compute("scale", shape, [&](Stage&, const Indices&) { return scale.at(operand.in_scale.value()); });
  }

  FlowBuilder& builder_;
  const FlowTensor tensor_;
  std::array<TensorId, 2> read_;
  std::array<Operand, 2> operands_;
  double largest_sum_ = 0;
  int64_t most_filters_ = 0;
};

}  // namespace

Dataflow multiply_integers(const Dataflow& flow) {
  if (!is_quantized(flow)) return flow;
  std::map<int, std::string> fallbacks;
  Dataflow result = rewritten(flow, [&](FlowBuilder& builder, TensorId, FlowTensor tensor) {
    if (!is_contraction(tensor)) return builder.add(std::move(tensor));
    IntegerProduct product(builder, tensor);
    const std::optional<std::string> reason = product.obstacle();
    if (!reason) return product.rewrite();
    if (!reason->empty() && is_float(tensor.dtype) && !tensor.origins.empty())
      fallbacks[tensor.origins.front()] = *reason;
    return builder.add(std::move(tensor));
  });
  result.fallbacks.merge(fallbacks);
  return result;
}

}  // namespace tilesmith
