// What the formulas and the small constants of a dataflow tell about its values, whatever the inputs are.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/dataflow.h"

namespace tilesmith {

// The sizes of a constant's elements. A NaN counts as infinite.
struct Magnitudes {
  double least = std::numeric_limits<double>::infinity();
  double least_above_zero = std::numeric_limits<double>::infinity();
  double most = 0;
  bool has_negative = false;
  bool powers_of_two = true;  // all are, so a product with them does not round

  void add(double value);
};

// Nothing unless `id` is a constant of at most `largest` elements. Reading a model's weights takes long.
std::optional<Magnitudes> magnitudes_of(const Dataflow& flow, TensorId id, int64_t largest = 1 << 14);

// The steps towards a softmax's sum. That holds exp(0), so it lies between 1 and the length of its row.
enum class SoftmaxPart { None, Peak, Shifted, Power };

struct Facts {
  bool non_negative = false;  // by its form, so no rounding before it can take it below zero
  bool moderate = false;      // zero and infinity apart, it is far from both ends of float32's range
  bool never_tiny = false;    // it is so far from zero that a subnormal is lost beside it
  SoftmaxPart part = SoftmaxPart::None;
  TensorId peak;  // with a part: the tensor of the rows' maxima

  bool is_positive() const { return non_negative && never_tiny; }
};

class ValueFacts {
 public:
  explicit ValueFacts(const Dataflow& flow);

  const Facts& operator[](TensorId id) const { return tensors_.at(id.index()); }
  const Facts& operator[](const Expr& expr) const { return parts_.at(expr.node()); }  // a part of a stage of the flow

 private:
  Facts of_tensor(TensorId id);
  Facts of_stage(TensorId id, const Stage& stage);
  Facts of_expression(const Expr& expr, const Facts& reduced);
  Facts of_operation(const Apply& apply) const;
  Facts of_load(const Load& load, DType dtype) const;
  bool subtracts_own_peak(const Apply& difference) const;

  const Dataflow& flow_;
  std::vector<Facts> tensors_;
  std::unordered_map<const ExprNode*, Facts> parts_;
};

}  // namespace tilesmith
