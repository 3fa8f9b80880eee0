#include "ops/casts.h"

#include <cmath>
#include <vector>

#include "base/conversion.h"

namespace tilesmith {

Array cast_array(FlowBuilder& builder, const Array& x, DType dtype) {
  if (x.dtype == dtype) return x;
  // Widening stored weights is a part of reading them, which folding would do far more slowly.
  const auto* fixed = builder.definition(x).as<flow::Fixed>();
  if (fixed != nullptr && is_storage(x.dtype) && dtype == computed_in(x.dtype)) {
    const auto widened = [value = fixed->value, dtype] { return converted_floats(value(), dtype); };
    return builder.add({"constant", dtype, x.shape, flow::Fixed{widened, fixed->deferred_steps}});
  }
  return builder.map("cast", {x}, [&](const std::vector<Expr>& elements) { return cast(dtype, elements[0]); });
}

DType float_type_for(DType dtype) { return dtype == DType::Float64 ? dtype : DType::Float32; }

double largest_finite(DType dtype) {
  const TypeTraits& traits = traits_of(dtype);
  const int exponent_bits = 8 * static_cast<int>(traits.bytes) - 1 - traits.fraction_bits;
  return std::ldexp(2 - std::ldexp(1.0, -traits.fraction_bits), (1 << (exponent_bits - 1)) - 1);
}

}  // namespace tilesmith
