#include "graph/quantization.h"

#include <utility>

namespace tilesmith {
namespace {

std::vector<Array> with_optional(std::vector<Array> operands, const std::optional<Array>& last) {
  if (last) operands.push_back(*last);
  return operands;
}

}  // namespace

Array widened(FlowBuilder& builder, std::string name, const std::vector<Array>& operands,
              const std::function<Expr(const std::vector<Expr>&)>& body) {
  Dims shape;
  for (const Array& operand : operands) shape = builder.broadcast_shapes(shape, operand.shape);
  Stage stage{.name = name};
  const Indices at = cover(stage, shape);
  std::vector<Expr> elements;
  for (const Array& operand : operands) elements.push_back(operand.broadcast(at));
  stage.body = body(elements);
  const Array& x = operands.front();
  FlowTensor tensor{std::move(name), stage.body.dtype(), std::move(shape), flow::Computed{{stage}}};
  tensor.keeps_narrow = builder.is_constant(x) && x.rank() >= 2 && byte_size(x.dtype) <= 2;
  return builder.add(std::move(tensor));
}

Array dequantized(FlowBuilder& builder, const Array& x, const Array& scale, const std::optional<Array>& zero_point) {
  return widened(builder, "dequantize", with_optional({x, scale}, zero_point), [&](const std::vector<Expr>& e) {
    const Expr value = cast(DType::Float32, e[0]);
    return (zero_point ? value - cast(DType::Float32, e[2]) : value) * e[1];
  });
}

Array centred(FlowBuilder& builder, const Array& x, const std::optional<Array>& zero_point) {
  return widened(builder, "centre", with_optional({x}, zero_point), [&](const std::vector<Expr>& e) {
    const Expr value = cast(DType::Int32, e[0]);
    return zero_point ? value - cast(DType::Int32, e[1]) : value;
  });
}

Array quantized(FlowBuilder& builder, const Array& x, const Array& scale, const std::optional<Array>& zero_point,
                DType dtype) {
  return builder.map("quantize", with_optional({x, scale}, zero_point), [&](const std::vector<Expr>& e) {
    return quantize(dtype, e[0] / e[1], zero_point ? cast(DType::Float32, e[2]) : literal(DType::Float32, 0));
  });
}

}  // namespace tilesmith
