// The one answer to "is this stage a product?": a sum, over the reduction axes, of two factors multiplied.
//
//   sum(k) A[i, k] * ((float32(Q[k, j]) - zero[j]) * scale[j])
//
// has the plain factor A, and a factor that reads Q through a conversion. i is a row, j a column and k is summed.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compute/dag.h"

namespace tilesmith {

// A conversion is casts, and after at least one of them any scales and zero points. Each of those is a literal or an
// element that moves along no axis that the converted load does not.
struct Factor {
  Expr value;  // all that is multiplied
  Expr read;   // the Load under the conversion, if any; empty if the factor is any other formula
  std::vector<Expr> scales, zero_points;

  const Load* load() const { return read ? read.as<Load>() : nullptr; }
  bool is_plain() const { return value.node() == read.node(); }        // a load and nothing more
  DType stored_type() const { return (read ? read : value).dtype(); }  // before the conversion
};

enum class AxisRole {
  Batch,   // both operands move along it
  Row,     // only the first does
  Column,  // only the second does
  Repeat,  // neither does
  Summed,
};

struct Product {
  std::array<Factor, 2> factors;
  DType dtype = DType::Float32;  // of the factors' values, and of the sum

  bool is_square() const { return factors[0].value.node() == factors[1].value.node(); }
  // Whether the factors are two loads, as in a convolution or a matrix product: converted or not, and plain.
  bool has_two_operands() const { return factors[0].read && factors[1].read && !is_square(); }
  bool has_plain_operands() const { return has_two_operands() && factors[0].is_plain() && factors[1].is_plain(); }

  // By axis of the stage that was matched.
  std::vector<AxisRole> roles(const Stage& stage, const Dag* dag = nullptr) const;
};

std::optional<Product> match_product(std::optional<Op> reducer, const Expr& body);
inline std::optional<Product> match_product(const Stage& stage) { return match_product(stage.reducer, stage.body); }

// The roles of a stage's axes between any two parts of its body. Given the DAG, and so the strides, a load does not
// move along an axis that leaves its address as it is.
std::vector<AxisRole> axis_roles(const Stage& stage, const Expr& first, const Expr& second, const Dag* dag = nullptr);

}  // namespace tilesmith
