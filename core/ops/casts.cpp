#include "ops/casts.h"

#include <cmath>
#include <vector>

#include "base/conversion.h"
#include "base/float_format.h"
#include "graph/quantization.h"
#include "ops/formulas.h"

namespace tilesmith {
namespace {

constexpr int64_t kFewestNarrowWeights = 256;

}  // namespace

Array cast_array(FlowBuilder& builder, const Array& x, DType dtype) {
  if (x.dtype == dtype) return x;
  // Widening stored weights is a part of reading them, which folding would do far more slowly.
  const auto* fixed = builder.definition(x).as<flow::Fixed>();
  if (fixed != nullptr && is_storage_float(x.dtype) && dtype == computed_in(x.dtype)) {
    if (x.rank() >= 2 && x.size().high() >= kFewestNarrowWeights) {
      return widened(builder, "cast", {x}, [&](const std::vector<Expr>& e) { return cast(dtype, e[0]); });
    }
    const auto wide = [value = fixed->value, dtype] { return converted_floats(value(), dtype); };
    return builder.add({"constant", dtype, x.shape, flow::Fixed{wide, fixed->deferred_steps}});
  }
  return builder.map("cast", {x}, [&](const std::vector<Expr>& elements) { return cast(dtype, elements[0]); });
}

Array saturating_cast(FlowBuilder& builder, const Array& x, DType dtype) {
  const double largest = largest_finite(dtype);
  return builder.map("cast", {x}, [&](const std::vector<Expr>& elements) {
    return cast(dtype, formula::clamped(cast(float_type_for(x.dtype), elements[0]), -largest, largest));
  });
}

DType float_type_for(DType dtype) { return dtype == DType::Float64 ? dtype : DType::Float32; }

double largest_finite(DType dtype) {
  const FloatFormat format(dtype);
  const uint64_t bits = format.overflow - 1;
  const uint64_t one = uint64_t{1} << format.fraction;
  return std::ldexp(static_cast<double>(one + bits % one),
                    static_cast<int>(bits / one) - format.bias - format.fraction);
}

}  // namespace tilesmith
