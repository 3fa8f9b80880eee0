#include "passes/quantized_forms.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/quantization.h"
#include "passes/patterns.h"

namespace tilesmith {
namespace {

constexpr int64_t kMostInspectedValues = 1 << 18;
constexpr double kMostScale = 0x1p40;

// The operands of `expr`, if it is that operation.
const std::vector<Expr>* operands_of(const Expr& expr, Op op) {
  const auto* apply = expr.as<Apply>();
  return apply != nullptr && apply->op == op ? &apply->operands : nullptr;
}

// The tensor that an element-wise stage loads, if it does so as NumPy's broadcasting would.
std::optional<Array> broadcast_array(const Dataflow& flow, const Stage& stage, const Expr& expr) {
  const auto* load = expr.as<Load>();
  if (load == nullptr || !load->access.tensor.valid()) return std::nullopt;
  const FlowTensor& source = flow[load->access.tensor];
  const std::optional<Dims> aligned = aligned_shape(flow, stage, *load);
  if (!aligned || source.shape.size() > aligned->size() || count_of(*aligned) != source.size() ||
      !std::equal(source.shape.rbegin(), source.shape.rend(), aligned->rbegin())) {
    return std::nullopt;
  }
  return Array{load->access.tensor, source.dtype, source.shape};
}

std::optional<Array> cast_array(const Dataflow& flow, const Stage& stage, const Expr& expr) {
  const std::vector<Expr>* operands = operands_of(expr, Op::Cast);
  return operands != nullptr ? broadcast_array(flow, stage, operands->front()) : std::nullopt;
}

bool is_narrow(DType dtype) {
  return is_integer(dtype) ? byte_size(dtype) <= 2 : is_float(dtype) && byte_size(dtype) == 1;
}

}  // namespace

std::optional<Conversion> as_widening(const Dataflow& flow, const FlowTensor& tensor) {
  const Stage* stage = elementwise_stage(tensor);
  if (stage == nullptr || (tensor.dtype != DType::Float32 && tensor.dtype != DType::Int32)) return std::nullopt;
  Conversion found{.dtype = tensor.dtype};
  Expr rest = stage->body;
  if (const std::vector<Expr>* product = operands_of(rest, Op::Mul); product != nullptr && is_float(tensor.dtype)) {
    found.scale = broadcast_array(flow, *stage, product->back());
    if (!found.scale) return std::nullopt;
    rest = Expr(product->front());
  }
  if (const std::vector<Expr>* difference = operands_of(rest, Op::Sub)) {
    found.zero_point = cast_array(flow, *stage, difference->back());
    if (!found.zero_point) return std::nullopt;
    rest = Expr(difference->front());
  }
  const std::optional<Array> source = cast_array(flow, *stage, rest);
  if (!source || source->shape != tensor.shape || !is_narrow(source->dtype) ||
      (found.zero_point && found.zero_point->dtype != source->dtype)) {
    return std::nullopt;
  }
  found.source = *source;
  return found;
}

Array add_widening(FlowBuilder& builder, const Conversion& conversion) {
  const auto& [source, scale, zero_point, dtype] = conversion;
  if (scale) return dequantized(builder, source, *scale, zero_point);
  std::vector<Array> operands{source};
  if (zero_point) operands.push_back(*zero_point);
  return widened(builder, "centre", operands, [&](const std::vector<Expr>& e) {
    const Expr value = cast(conversion.dtype, e[0]);
    return e.size() > 1 ? value - cast(conversion.dtype, e[1]) : value;
  });
}

std::optional<Conversion> as_narrowing(const Dataflow& flow, const FlowTensor& tensor) {
  const Stage* stage = elementwise_stage(tensor);
  const std::vector<Expr>* operands = stage != nullptr ? operands_of(stage->body, Op::Quantize) : nullptr;
  const std::vector<Expr>* quotient = operands != nullptr ? operands_of(operands->front(), Op::Div) : nullptr;
  if (quotient == nullptr) return std::nullopt;
  const std::optional<Array> source = broadcast_array(flow, *stage, quotient->front());
  const std::optional<Array> scale = broadcast_array(flow, *stage, quotient->back());
  const std::optional<Array> zero_point = cast_array(flow, *stage, operands->back());
  const auto* number = operands->back().as<Literal>();
  const bool has_plain_zero =
      zero_point ? zero_point->dtype == tensor.dtype : number != nullptr && number->value == Scalar{};
  if (!source || source->shape != tensor.shape || !scale || !has_plain_zero) return std::nullopt;
  return Conversion{*source, scale, zero_point, tensor.dtype};
}

bool is_quantized(const Dataflow& flow) {
  return std::ranges::any_of(flow.tensors, [&](const FlowTensor& tensor) {
    const std::optional<Conversion> widening = as_widening(flow, tensor);
    if (widening) return widening->scale || widening->zero_point || tensor.keeps_narrow;
    const Stage* stage = elementwise_stage(tensor);
    return stage != nullptr && operands_of(stage->body, Op::Quantize) != nullptr;
  });
}

bool all_values(const Dataflow& flow, const Array& array, const std::function<bool(double)>& test) {
  if (!is_fixed(flow, array.id) || array.size().high() > kMostInspectedValues) return false;
  const TensorData values = flow[array.id].as<flow::Fixed>()->value();
  return std::ranges::all_of(std::views::iota(int64_t{0}, values.size()),
                             [&](int64_t i) { return test(values.real_at(i)); });
}

bool is_zero_point_zero(const Dataflow& flow, const Conversion& conversion) {
  return !conversion.zero_point || all_values(flow, *conversion.zero_point, [](double value) { return value == 0; });
}

bool is_ordinary_scale(const Dataflow& flow, const Array& scale) {
  return all_values(flow, scale, [](double value) { return value >= 1 / kMostScale && value <= kMostScale; });
}

std::vector<TensorId> moved_operands(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  if (computed == nullptr) return tensor.operands();
  std::vector<TensorId> operands;
  for (const Stage& stage : computed->stages) {
    const auto* load = stage.body.as<Load>();
    if (load == nullptr || stage.ordered || stage.epilogue || stage.reducer == Op::Add || stage.reducer == Op::Mul)
      return {};
    // What gives an index must keep its values.
    bool gives_index = false;
    for (const Index& index : load->access.indices) {
      visit(index.loaded, [&](const Expr& part) { gives_index |= part.dtype() == tensor.dtype; });
    }
    if (gives_index) return {};
    if (std::ranges::count(operands, load->access.tensor) == 0) operands.push_back(load->access.tensor);
  }
  return operands;
}

std::optional<FlowTensor> retyped_move(FlowTensor move, DType dtype, const std::function<TensorId(TensorId)>& operand,
                                       const std::function<std::optional<double>(double)>& fill) {
  const DType before = std::exchange(move.dtype, dtype);
  auto* computed = std::get_if<flow::Computed>(&move.definition);
  if (computed == nullptr) return with_operands(std::move(move), operand);
  for (Stage& stage : computed->stages) {
    Load load = *stage.body.as<Load>();
    load.access.tensor = operand(load.access.tensor);
    const std::optional<double> padding = load.access.guards.empty() ? 0 : fill(to_double(before, load.fill));
    if (!padding) return std::nullopt;
    load.fill = make_scalar(dtype, *padding);
    stage.body = Expr({dtype, std::move(load)});
  }
  return move;
}

}  // namespace tilesmith
