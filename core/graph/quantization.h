// The three formulas that quantised operators are made of. Passes find them again, so no operator spells them out.
// Scales are Float32, a zero point has the type of the integers, and both broadcast against `x`.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

// (float32(x) - float32(zero_point)) * scale
Array dequantized(FlowBuilder& builder, const Array& x, const Array& scale, const std::optional<Array>& zero_point);

// int32(x) - int32(zero_point): an operand of an integer product.
Array centred(FlowBuilder& builder, const Array& x, const std::optional<Array>& zero_point);

// quantize(x / scale, float32(zero_point)), to a type that Op::Quantize takes.
Array quantized(FlowBuilder& builder, const Array& x, const Array& scale, const std::optional<Array>& zero_point,
                DType dtype);

// As FlowBuilder::map. Where the first operand is a narrow matrix of weights, the result keeps it narrow.
Array widened(FlowBuilder& builder, std::string name, const std::vector<Array>& operands,
              const std::function<Expr(const std::vector<Expr>&)>& body);

}  // namespace tilesmith
