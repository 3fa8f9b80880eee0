// Turns an exporter's arithmetic on shapes into formulas. It reads tensors' definitions, and knows no operator.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace tilesmith {

// The most elements of a tensor that has FlowTensor::size_values.
constexpr int64_t kMostSizeValues = 64;

// Whether its own shape or definition has a size that varies, whatever its operands have.
bool has_formulas(const FlowTensor& tensor);

// For a tensor that is about to be added: see FlowTensor::is_of_sizes.
bool is_of_sizes(const Dataflow& flow, const FlowTensor& tensor);

// Its elements in row-major order, if they are few and each is a whole number that a formula gives exactly.
std::optional<Dims> find_size_values(const FlowBuilder& builder, const FlowTensor& tensor);

// One of them, by its row-major position. Data may decide the others.
std::optional<Size> find_size_value(const FlowBuilder& builder, const FlowTensor& tensor, int64_t position);

// What gives a tensor its size_values and reads no other: a constant if all are fixed, or else one stage.
void define_by_size_values(FlowTensor& tensor);

}  // namespace tilesmith
