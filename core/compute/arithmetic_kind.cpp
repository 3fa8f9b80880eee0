#include "compute/arithmetic_kind.h"

#include <algorithm>
#include <array>

#include "compute/nibble_product.h"
#include "compute/product.h"

namespace tilesmith {

ArithmeticKind arithmetic_of(const Stage& stage) {
  if (match_nibble_product(stage)) return ArithmeticKind::Int8;
  if (const std::optional<Product> product = match_product(stage); product && product->has_two_operands()) {
    const auto both = [&](auto test) { return std::ranges::all_of(product->factors, test); };
    if (product->dtype == DType::Int32 && both([](const Factor& f) { return byte_size(f.stored_type()) <= 2; })) {
      return ArithmeticKind::Int8;
    }
    if (both([](const Factor& f) { return f.stored_type() == DType::BFloat16 && f.scales.empty(); })) {
      return ArithmeticKind::BFloat16;
    }
  }
  ArithmeticKind kind = ArithmeticKind::Integer;
  visit(stage.body, [&](const Expr& part) {
    if (!is_float(part.dtype()) || kind == ArithmeticKind::Float64) return;
    kind = part.dtype() == DType::Float64 ? ArithmeticKind::Float64 : ArithmeticKind::Float32;
  });
  return kind;
}

ArithmeticKind arithmetic_of(const Dag& dag) {
  const auto points = [](const Stage& stage) {
    return static_cast<double>(stage.spatial_size()) * static_cast<double>(stage.reduction_size());
  };
  return dag.stages.empty() ? ArithmeticKind::Float32
                            : arithmetic_of(*std::ranges::max_element(dag.stages, {}, points));
}

std::string_view to_string(ArithmeticKind kind) {
  constexpr std::array<std::string_view, 5> kNames = {"float32", "float64", "bfloat16", "int8", "integer"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace tilesmith
