#include "codegen/conversions.h"

#include <cmath>
#include <limits>

#include "base/float_format.h"
#include "codegen/arithmetic.h"

namespace tilesmith {
namespace {

using llvm::Value;
using Intrinsic = llvm::Intrinsic::IndependentIntrinsics;

// Every value here has the lanes of the one that is cast.
class Caster {
 public:
  Caster(llvm::IRBuilder<>& builder, llvm::Type* lanes) : b_(builder), lanes_(lanes) {}

  Value* cast(DType from, DType to, Value* x) {
    if (from == to) return x;
    if (is_storage(from)) return cast(computed_in(from), to, is_float(from) ? widened(from, x) : x);
    if (is_storage(to)) return is_float(to) ? narrowed(from, to, x) : low_bits(to, cast(from, computed_in(to), x));
    if (to == DType::Bool) {
      return is_float(from) ? b_.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType())) : b_.CreateIsNotNull(x);
    }
    if (is_float(from)) return is_float(to) ? b_.CreateFPCast(x, type(to)) : truncated(to, x);
    if (!is_float(to)) return b_.CreateIntCast(x, type(to), is_signed_integer(from));
    return is_signed_integer(from) ? b_.CreateSIToFP(x, type(to)) : b_.CreateUIToFP(x, type(to));
  }

  // Adding kShift rounds, and leaves the whole number in the low bits.
  Value* quantized(DType to, Value* x, Value* zero_point) {
    constexpr double kShift = 0x1.8p23;
    const auto limit = [&](double end) {
      return b_.CreateFSub(real_like(x, to_double(to, make_scalar(to, end))), zero_point);
    };
    Value* low = limit(-HUGE_VAL);
    Value* high = limit(HUGE_VAL);
    x = b_.CreateSelect(b_.CreateFCmpOGT(x, low), x, low);
    x = b_.CreateSelect(b_.CreateFCmpOLT(x, high), x, high);
    const auto whole = [&](Value* value) {
      return b_.CreateBitCast(b_.CreateFAdd(value, real_like(x, kShift)), type(DType::Int32));
    };
    Value* shift = whole(real_like(x, 0));
    return b_.CreateTrunc(b_.CreateAdd(whole(x), b_.CreateSub(whole(zero_point), shift)), type(to));
  }

 private:
  llvm::Type* type(DType dtype) { return lanes_->getWithNewType(register_type(b_.getContext(), dtype, 1)); }
  llvm::Type* half() { return lanes_->getWithNewType(b_.getHalfTy()); }
  static Value* like(Value* x, uint64_t value) { return llvm::ConstantInt::get(x->getType(), value); }
  static Value* real_like(Value* x, double value) { return llvm::ConstantFP::get(x->getType(), value); }

  Value* truncated(DType to, Value* x) {
    llvm::Type* wide = type(DType::Int64);
    Value* whole = b_.CreateIntrinsic(Intrinsic::fptosi_sat, {wide, x->getType()}, {x});
    if (to != DType::UInt64) return b_.CreateTrunc(whole, type(to));
    return b_.CreateSelect(b_.CreateFCmpOGE(x, real_like(x, 0x1p63)),
                           b_.CreateIntrinsic(Intrinsic::fptoui_sat, {wide, x->getType()}, {x}), whole);
  }

  Value* low_bits(DType to, Value* x) {
    const int spare = 8 - traits_of(to).bits;
    x = b_.CreateShl(x, spare);
    return is_signed_integer(to) ? b_.CreateAShr(x, spare) : b_.CreateLShr(x, spare);
  }

  // No float32 on the way is subnormal, since a kernel may flush those.
  Value* from_eight_bits(const FloatFormat& format, Value* x) {
    llvm::Type* real = type(DType::Float32);
    Value* bits = b_.CreateZExt(x, type(DType::UInt32));
    Value* rest = b_.CreateAnd(bits, format.sign - 1);
    Value* normal = b_.CreateAdd(b_.CreateShl(rest, 23 - format.fraction),
                                 like(rest, static_cast<uint64_t>(127 - format.bias) << 23));
    Value* tiny = b_.CreateSIToFP(rest, real);
    tiny = b_.CreateFMul(tiny, real_like(tiny, std::ldexp(1, 1 - format.bias - format.fraction)));
    Value* size = b_.CreateSelect(b_.CreateICmpULT(rest, like(rest, uint64_t{1} << format.fraction)),
                                  b_.CreateBitCast(tiny, rest->getType()), normal);
    Value* overflow = like(rest, format.overflow);
    Value* is_special = b_.CreateICmpEQ(format.specials == Specials::MinusZeroIsNan ? bits : rest, overflow);
    if (format.specials == Specials::Ieee) {
      size = b_.CreateSelect(is_special, like(rest, 0x7f800000), size);
      is_special = b_.CreateICmpUGT(rest, overflow);
    }
    size = b_.CreateSelect(is_special, like(rest, 0x7fc00000), size);
    return b_.CreateBitCast(b_.CreateOr(size, b_.CreateShl(b_.CreateAnd(bits, format.sign), 24)), real);
  }

  // Each target has instructions between float16 and float32.
  Value* widened(DType from, Value* x) {
    if (byte_size(from) == 1) return from_eight_bits(FloatFormat(from), x);
    if (from == DType::Float16) return b_.CreateFPExt(b_.CreateBitCast(x, half()), type(DType::Float32));
    return b_.CreateBitCast(b_.CreateShl(b_.CreateZExt(x, type(DType::UInt32)), 16), type(DType::Float32));
  }

  // A value passes through no type that would round it a first time.
  Value* narrowed(DType from, DType to, Value* x) {
    if (byte_size(to) == 1 || (from != DType::Float32 && byte_size(from) > 2)) {
      if (is_integer(from) && byte_size(from) == 8) x = within_double(from, x);
      return from_double(to, cast(from, DType::Float64, x));
    }
    x = cast(from, DType::Float32, x);
    if (to == DType::Float16) return b_.CreateBitCast(b_.CreateFPTrunc(x, half()), type(to));
    Value* bits = b_.CreateBitCast(x, type(DType::UInt32));
    Value* quiet = b_.CreateOr(b_.CreateLShr(bits, 16), 0x40);
    return b_.CreateTrunc(b_.CreateSelect(b_.CreateFCmpUNO(x, x), quiet, rounded_shift(bits, 16)), type(to));
  }

  // Halves go to even.
  Value* rounded_shift(Value* bits, int count) {
    Value* below_half = like(bits, (uint64_t{1} << (count - 1)) - 1);
    Value* odd = b_.CreateAnd(b_.CreateLShr(bits, count), 1);
    return b_.CreateLShr(b_.CreateAdd(b_.CreateAdd(bits, below_half), odd), count);
  }

  // Of an integer that is too long for a double, the low bits become one bit that says whether any was set.
  Value* within_double(DType from, Value* x) {
    constexpr uint64_t kLow = 0x7ff;
    Value* sticky = b_.CreateAnd(b_.CreateOr(x, b_.CreateAdd(b_.CreateAnd(x, kLow), like(x, kLow))), ~kLow);
    Value* size = is_signed_integer(from) ? b_.CreateXor(x, b_.CreateAShr(x, 63)) : x;
    return b_.CreateSelect(b_.CreateIsNull(b_.CreateLShr(size, 53)), x, sticky);
  }

  Value* from_double(DType to, Value* x) {
    const FloatFormat format(to);
    const int fraction = format.fraction;
    const int dropped = std::numeric_limits<double>::digits - 1 - fraction;
    const int bias = format.bias;
    llvm::Type* wide = type(DType::UInt64);
    Value* size = b_.CreateUnaryIntrinsic(Intrinsic::fabs, x);
    Value* bits = b_.CreateBitCast(size, wide);
    Value* normal =
        b_.CreateSub(rounded_shift(bits, dropped), like(bits, static_cast<uint64_t>(1023 - bias) << fraction));
    normal = b_.CreateBinaryIntrinsic(Intrinsic::umin, normal, like(bits, format.overflow));
    // The last place of this sum is the least subnormal, so the addition rounds and leaves the result in the low bits.
    Value* tiny = b_.CreateBitCast(b_.CreateFAdd(size, real_like(x, std::ldexp(1, dropped + 1 - bias))), wide);
    Value* nan = like(bits, format.overflow);
    if (format.specials == Specials::Ieee) {
      nan = b_.CreateOr(b_.CreateAnd(b_.CreateLShr(bits, dropped), format.sign - 1),
                        format.overflow | 1U << (fraction - 1));
    }
    Value* result = b_.CreateSelect(b_.CreateFCmpOLT(size, real_like(x, std::ldexp(1, 1 - bias))), tiny, normal);
    result = b_.CreateSelect(b_.CreateFCmpUNO(x, x), nan, result);
    Value* sign = b_.CreateAnd(b_.CreateLShr(b_.CreateBitCast(x, wide), 64 - format.width), format.sign);
    if (format.specials == Specials::MinusZeroIsNan) {
      sign = b_.CreateSelect(b_.CreateIsNull(b_.CreateTrunc(result, type(to))), like(sign, 0), sign);
    }
    return b_.CreateTrunc(b_.CreateOr(result, sign), type(to));
  }

  llvm::IRBuilder<>& b_;
  llvm::Type* lanes_;
};

}  // namespace

Value* emit_cast(llvm::IRBuilder<>& builder, DType from, DType to, Value* x) {
  return Caster(builder, x->getType()).cast(from, to, x);
}

Value* emit_quantize(llvm::IRBuilder<>& builder, DType to, Value* x, Value* zero_point) {
  return Caster(builder, x->getType()).quantized(to, x, zero_point);
}

}  // namespace tilesmith
