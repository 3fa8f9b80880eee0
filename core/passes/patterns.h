// The forms of computation that passes recognise. None of them looks at a name.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"

namespace tilesmith {

bool is_fixed(const Dataflow& flow, TensorId id);

// Whether any of its sizes varies between runs.
bool varies(const Dataflow& flow);

// The number of elements at the typical sizes: for a choice that is right either way.
int64_t typical_count(const FlowTensor& tensor);

// The number of terms in each of a stage's reductions.
Size term_count(const Stage& stage);

// The size that an expression gives, if it is one that varies, or the cast of one.
std::optional<Size> as_varying_size(const Expr& expr);

// The stage of a tensor that has just one, with an axis for each dimension and no reduction.
const Stage* elementwise_stage(const FlowTensor& tensor);

// If an element-wise stage's load only broadcasts: the shape of what it reads, with a dimension for each axis.
std::optional<Dims> aligned_shape(const Dataflow& flow, const Stage& stage, const Load& load);

// Whether `load` belongs to an element-wise tensor, and reads another of its shape at the same position.
bool reads_in_place(const Dataflow& flow, const FlowTensor& reader, const Load& load);

// An element-wise tensor that applies one operation to two loads.
struct Binary {
  Op op;
  const Stage* stage;
  const Load* left;
  const Load* right;
};
std::optional<Binary> as_binary(const FlowTensor& tensor);

// The two loads of a product, if neither is converted, so that a pass may rewrite what they read.
std::optional<std::pair<const Load*, const Load*>> product_factors(const Stage& stage);

// A convolution or matrix product: a tensor with a product of two loads, converted or not.
bool is_contraction(const FlowTensor& tensor);

}  // namespace tilesmith
