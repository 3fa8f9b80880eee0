// Finds the formulas of graph/quantization.h again, and the tensors that only move elements.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

// A conversion between narrow values and wide ones. The scale and the zero point broadcast against the source.
struct Conversion {
  Array source;
  std::optional<Array> scale, zero_point;
  DType dtype = DType::Float32;  // of the result

  bool is_per_tensor() const { return (!scale || scale->size() == 1) && (!zero_point || zero_point->size() == 1); }
};

// (wide(source) - wide(zero_point)) * scale, from integers of up to 16 bits or 8-bit floats to Float32 or Int32.
std::optional<Conversion> as_widening(const Dataflow& flow, const FlowTensor& tensor);
Array add_widening(FlowBuilder& builder, const Conversion& conversion);

// quantize(source / scale, float32(zero_point))
std::optional<Conversion> as_narrowing(const Dataflow& flow, const FlowTensor& tensor);

// Whether it has either with a scale or a zero point, or weights that stay integers. The passes for quantised models
// leave any other as it is.
bool is_quantized(const Dataflow& flow);

// Whether it is a small constant whose elements all pass the test.
bool all_values(const Dataflow& flow, const Array& array, const std::function<bool(double)>& test);
bool is_zero_point_zero(const Dataflow& flow, const Conversion& conversion);
// Positive, and so far from the ends of float32 that a product or a quotient of two stays inside them.
bool is_ordinary_scale(const Dataflow& flow, const Array& scale);

// For a view, a concatenation, a border, a gather, or the largest or least of a window: the tensors whose elements it
// takes. Empty for any other. Such a move commutes with any rising function of the elements.
std::vector<TensorId> moved_operands(const FlowTensor& tensor);

// The same move of other tensors, which hold `dtype`. Nothing if `fill` gives nothing for some padding.
std::optional<FlowTensor> retyped_move(FlowTensor move, DType dtype, const std::function<TensorId(TensorId)>& operand,
                                       const std::function<std::optional<double>(double)>& fill);

}  // namespace tilesmith
