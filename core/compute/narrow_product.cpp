#include "compute/narrow_product.h"

#include <algorithm>

#include "compute/product.h"

namespace tilesmith {

std::optional<NarrowOperands> narrow_operands(const Stage& stage) {
  const std::optional<Product> product = match_product(stage);
  if (!product || !product->has_two_operands()) return std::nullopt;
  const auto is_narrow = [&](const Factor& factor) {
    const auto* conversion = factor.value.as<Apply>();
    if (conversion == nullptr || conversion->op != Op::Cast || conversion->operands[0].node() != factor.read.node() ||
        !factor.load()->access.is_affine()) {
      return false;
    }
    const DType stored = factor.stored_type();
    return product->dtype == DType::Int32 ? is_integer(stored) && byte_size(stored) <= 2
                                          : product->dtype == DType::Float32 && stored == DType::BFloat16;
  };
  if (!std::ranges::all_of(product->factors, is_narrow)) return std::nullopt;
  return NarrowOperands{product->factors[0].read, product->factors[1].read};
}

int64_t lanes_for(const Stage& stage, int floats) {
  const int64_t float_bytes = byte_size(DType::Float32);
  int64_t widest = 1;
  for (const Expr& expr : {stage.body, stage.epilogue}) {
    visit(expr, [&](const Expr& part) {
      widest = std::max(widest, is_integer(part.dtype()) ? byte_size(part.dtype()) : float_bytes);
    });
  }
  return floats * float_bytes / std::min(widest, float_bytes);
}

OperandSum operand_sum(const Stage& product, const Expr& load) {
  const Access& access = load.as<Load>()->access;
  OperandSum sum{.stage = {.reducer = Op::Add}, .own = std::vector<Affine>(product.axes.size())};
  for (int axis = 0; axis < std::ssize(product.axes); ++axis) {
    const std::string& name = product.axes[axis].name;
    const Size extent = product.axes[axis].size();
    const auto moves = [&](const Affine& value) { return value.coefficient(axis) != 0; };
    if (product.axes[axis].reduction) {
      sum.own[axis] = sum.stage.add_reduction(name, extent);
    } else if (extent != 1 && (std::ranges::any_of(access.indices, moves, &Index::affine) ||
                               std::ranges::any_of(access.guards, moves, &Guard::value))) {
      sum.stage.store.indices.emplace_back(sum.own[axis] = sum.stage.add_axis(name, extent));
      sum.shape.push_back(extent);
      sum.at.emplace_back(Affine::variable(axis));
    }
  }
  sum.stage.body = cast(DType::Int32, substitute(load, sum.own));
  return sum;
}

}  // namespace tilesmith
