#include "compute/subnormals.h"

#include <cmath>
#include <optional>

#include "compute/product.h"

namespace tilesmith {

bool keeps_subnormals(const Dag& dag) {
  bool has_product = false;
  bool has_subnormal = false;
  const auto look = [&](const Expr& part) {
    const auto* constant = part.as<Literal>();
    has_subnormal = has_subnormal || (constant != nullptr && std::fpclassify(constant->value.real) == FP_SUBNORMAL);
  };
  for (const Stage& stage : dag.stages) {
    const std::optional<Product> product = match_product(stage);
    has_product = has_product || (product && product->has_two_operands());
    visit(stage.body, look);
    visit(stage.epilogue, look);
  }
  return has_subnormal || !has_product;
}

}  // namespace tilesmith
