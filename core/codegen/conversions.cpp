#include "codegen/conversions.h"

#include <cmath>
#include <limits>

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
    if (is_storage(from)) return cast(DType::Float32, to, widened(from, x));
    if (is_storage(to)) return narrowed(from, to, x);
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

  // Each target has instructions between float16 and float32.
  Value* widened(DType from, Value* x) {
    if (from == DType::Float16) return b_.CreateFPExt(b_.CreateBitCast(x, half()), type(DType::Float32));
    return b_.CreateBitCast(b_.CreateShl(b_.CreateZExt(x, type(DType::UInt32)), 16), type(DType::Float32));
  }

  // A value passes through no type that would round it a first time.
  Value* narrowed(DType from, DType to, Value* x) {
    if (from != DType::Float32 && byte_size(from) > 2) {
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
    constexpr uint64_t kSign = 0x8000;
    const int fraction = traits_of(to).fraction_bits;
    const int dropped = std::numeric_limits<double>::digits - 1 - fraction;
    const int bias = (1 << (14 - fraction)) - 1;
    const uint64_t infinity = kSign - (1U << fraction);
    llvm::Type* wide = type(DType::UInt64);
    Value* size = b_.CreateUnaryIntrinsic(Intrinsic::fabs, x);
    Value* bits = b_.CreateBitCast(size, wide);
    Value* normal =
        b_.CreateSub(rounded_shift(bits, dropped), like(bits, static_cast<uint64_t>(1023 - bias) << fraction));
    normal = b_.CreateBinaryIntrinsic(Intrinsic::umin, normal, like(bits, infinity));
    // The last place of this sum is the least subnormal, so the addition rounds and leaves the result in the low bits.
    Value* tiny = b_.CreateBitCast(b_.CreateFAdd(size, real_like(x, std::ldexp(1, dropped + 1 - bias))), wide);
    Value* nan = b_.CreateOr(b_.CreateAnd(b_.CreateLShr(bits, dropped), kSign - 1), infinity | 1U << (fraction - 1));
    Value* result = b_.CreateSelect(b_.CreateFCmpOLT(size, real_like(x, std::ldexp(1, 1 - bias))), tiny, normal);
    result = b_.CreateSelect(b_.CreateFCmpUNO(x, x), nan, result);
    Value* sign = b_.CreateAnd(b_.CreateLShr(b_.CreateBitCast(x, wide), 48), kSign);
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
