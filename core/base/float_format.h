// Where the parts of a float lie in its bits.
#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace tilesmith {

struct FloatFormat {
  explicit FloatFormat(DType dtype) : FloatFormat(traits_of(dtype)) {}
  explicit FloatFormat(const TypeTraits& type)
      : specials(type.specials),
        width(type.bits),
        fraction(type.fraction_bits),
        bias((1 << (width - 2 - fraction)) - (specials == Specials::MinusZeroIsNan ? 0 : 1)),
        sign(uint64_t{1} << (width - 1)),
        overflow(specials == Specials::Ieee           ? sign - (uint64_t{1} << fraction)
                 : specials == Specials::AllOnesIsNan ? sign - 1
                                                      : sign) {}

  Specials specials;
  int width;
  int fraction;  // its bits, without the leading one
  int bias;
  uint64_t sign;
  uint64_t overflow;  // follows the largest finite number: an infinity, or else NaN
};

}  // namespace tilesmith
