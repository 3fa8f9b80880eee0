#include "target/dot_products.h"

#include <algorithm>

namespace tilesmith {
namespace {

using enum CpuFeature;
using enum DotInstruction;
using enum DType;

constexpr DotProduct kDotProducts[] = {
    {Vpdpbusd, "vpdpbusd", Isa::Avx512, CpuFeatures::of({Avx512Vnni}), UInt8, Int8, 4, 1},
    {Vpdpwssd, "vpdpwssd", Isa::Avx512, CpuFeatures::of({Avx512Vnni}), Int16, Int16, 2, 1},
    {Vpmaddwd, "vpmaddwd", Isa::Avx512, {}, Int16, Int16, 2, 2},
    {Vdpbf16ps, "vdpbf16ps", Isa::Avx512, CpuFeatures::of({Avx512Bf16}), BFloat16, BFloat16, 2, 1},
    {Vpdpbusd, "vpdpbusd", Isa::Avx2, CpuFeatures::of({AvxVnni}), UInt8, Int8, 4, 1},
    {Vpdpwssd, "vpdpwssd", Isa::Avx2, CpuFeatures::of({AvxVnni}), Int16, Int16, 2, 1},
    {Vpmaddwd, "vpmaddwd", Isa::Avx2, {}, Int16, Int16, 2, 2},
    {Usdot, "usdot", Isa::Neon, CpuFeatures::of({ArmI8mm}), UInt8, Int8, 4, 1},
    {Sdot, "sdot", Isa::Neon, CpuFeatures::of({ArmDotProduct}), Int8, Int8, 4, 1},
    {Udot, "udot", Isa::Neon, CpuFeatures::of({ArmDotProduct}), UInt8, UInt8, 4, 1},
    {Bfdot, "bfdot", Isa::Neon, CpuFeatures::of({ArmBf16}), BFloat16, BFloat16, 2, 1},
};

}  // namespace

std::span<const DotProduct> dot_products() { return kDotProducts; }

bool fits_operand(DType stored, DType operand) {
  if (stored == operand) return true;
  return is_integer(stored) && is_integer(operand) && traits_of(stored).bits < traits_of(operand).bits &&
         (is_signed_integer(operand) || is_unsigned_integer(stored));
}

const DotProduct* best_dot_product(const Target& target, DType a, DType b, int steps) {
  const auto* found = std::ranges::find_if(kDotProducts, [&](const DotProduct& row) {
    const auto takes = [&](DType x, DType y) { return fits_operand(x, row.first) && fits_operand(y, row.second); };
    return row.isa == target.isa && target.features.includes(row.needs) && (steps == 0 || row.steps == steps) &&
           (takes(a, b) || takes(b, a));
  });
  return found == std::end(kDotProducts) ? nullptr : found;
}

}  // namespace tilesmith
