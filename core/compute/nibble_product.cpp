#include "compute/nibble_product.h"

namespace tilesmith {

std::optional<NibbleProduct> match_nibble_product(const Stage& stage) {
  if (stage.reducer != Op::Add) return std::nullopt;
  NibbleProduct product;
  visit(stage.body, [&](const Expr& part) {
    const auto* apply = part.as<Apply>();
    if (apply != nullptr && apply->op == Op::DotNibbles && product.dots++ == 0) {
      product.bytes = apply->operands[1];
      product.nibbles = apply->operands[2];
    }
  });
  const auto is_read = [](const Expr& word) {
    return word.as<Load>() != nullptr && word.as<Load>()->access.is_affine();
  };
  return product.dots > 0 && is_read(product.bytes) && is_read(product.nibbles) ? std::optional(product) : std::nullopt;
}

}  // namespace tilesmith
