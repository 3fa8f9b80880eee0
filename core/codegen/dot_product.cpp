#include "codegen/dot_product.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "base/error.h"
#include "codegen/arithmetic.h"
#include "codegen/conversions.h"
#include "target/dot_products.h"

namespace tilesmith {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

constexpr int kLeastLanes = 4;  // of any of the instructions

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
}

// `count` lanes, `step` apart from `first` on. Those past the end are undefined.
Value* pick(llvm::IRBuilder<>& b, Value* vector, int first, int count, int step = 1) {
  std::vector<int> picks;
  for (int i = 0; i < count; ++i) picks.push_back(first + i * step < lanes_of(vector) ? first + i * step : -1);
  return b.CreateShuffleVector(vector, picks);
}

Value* step_by_step(llvm::IRBuilder<>& b, Value* sum, int steps, DotOperand first, DotOperand second) {
  const int lanes = lanes_of(sum);
  const bool is_real = sum->getType()->isFPOrFPVectorTy();
  for (int step = 0; step < steps; ++step) {
    const auto factor = [&](const DotOperand& operand) {
      Value* part = lanes == 1 ? b.CreateExtractElement(operand.value, step)
                               : pick(b, operand.value, step, lanes, lanes_of(operand.value) == steps ? 0 : steps);
      return emit_cast(b, operand.dtype, is_real ? DType::Float32 : DType::Int32, part);
    };
    Value* x = factor(first);
    Value* y = factor(second);
    sum = is_real ? b.CreateIntrinsic(Intrinsic::fma, {sum->getType()}, {x, y, sum})
                  : b.CreateAdd(sum, b.CreateMul(x, y));
  }
  return sum;
}

// Left alone, LLVM starts several products before it adds any, and spills the sums to make room. This costs no
// instruction, and keeps each addition ahead of the next load.
Value* pinned(llvm::IRBuilder<>& b, Value* sum) {
  auto* type = llvm::FunctionType::get(sum->getType(), {sum->getType()}, false);
  return b.CreateCall(llvm::InlineAsm::get(type, "", "=v,0,~{memory}", true), {sum});
}

// The operands have a 32-bit word for each lane of the sum, which fills one register.
Value* instruction(llvm::IRBuilder<>& b, DotInstruction which, Value* sum, Value* x, Value* y) {
  const int lanes = lanes_of(sum);
  const auto sized = [&](std::array<Intrinsic::ID, 3> ids) { return ids.at(std::countr_zero(lanes / 4U)); };
  const auto as = [&](llvm::Type* element, Value* words) {
    return b.CreateBitCast(words, llvm::FixedVectorType::get(element, lanes * 32 / element->getScalarSizeInBits()));
  };
  const auto arm = [&](Intrinsic::ID id, llvm::Type* element) {
    Value* elements = as(element, x);
    return b.CreateIntrinsic(id, {sum->getType(), elements->getType()}, {sum, elements, as(element, y)});
  };
  using namespace Intrinsic;
  switch (which) {
    case DotInstruction::Vpdpbusd:
      return b.CreateIntrinsic(sized({x86_avx512_vpdpbusd_128, x86_avx512_vpdpbusd_256, x86_avx512_vpdpbusd_512}), {},
                               {sum, x, y});
    case DotInstruction::Vpdpwssd:
      return b.CreateIntrinsic(sized({x86_avx512_vpdpwssd_128, x86_avx512_vpdpwssd_256, x86_avx512_vpdpwssd_512}), {},
                               {sum, x, y});
    case DotInstruction::Vpmaddwd:
      return pinned(
          b, b.CreateAdd(sum, b.CreateIntrinsic(sized({x86_sse2_pmadd_wd, x86_avx2_pmadd_wd, x86_avx512_pmaddw_d_512}),
                                                {}, {as(b.getInt16Ty(), x), as(b.getInt16Ty(), y)})));
    case DotInstruction::Vdpbf16ps:
      return b.CreateIntrinsic(
          sized({x86_avx512bf16_dpbf16ps_128, x86_avx512bf16_dpbf16ps_256, x86_avx512bf16_dpbf16ps_512}), {},
          {sum, as(b.getBFloatTy(), x), as(b.getBFloatTy(), y)});
    case DotInstruction::Usdot: return arm(aarch64_neon_usdot, b.getInt8Ty());
    case DotInstruction::Sdot: return arm(aarch64_neon_sdot, b.getInt8Ty());
    case DotInstruction::Udot: return arm(aarch64_neon_udot, b.getInt8Ty());
    case DotInstruction::Bfdot: return arm(aarch64_neon_bfdot, b.getBFloatTy());
  }
  broken("not a dot product");
}

// vpmaddubsw saturates, but two products of a nibble and a byte never come near that.
Value* nibbles_in_pairs(llvm::IRBuilder<>& b, Value* sum, Value* nibbles, Value* bytes) {
  using namespace Intrinsic;
  const int lanes = lanes_of(sum);
  constexpr std::array kIds = {x86_ssse3_pmadd_ub_sw_128, x86_avx2_pmadd_ub_sw, x86_avx512_pmaddubs_w_512};
  auto* type = llvm::FixedVectorType::get(b.getInt8Ty(), 4 * lanes);
  Value* pairs = b.CreateIntrinsic(kIds.at(std::countr_zero(lanes / 4U)), {},
                                   {b.CreateBitCast(nibbles, type), b.CreateBitCast(bytes, type)});
  return instruction(b, DotInstruction::Vpmaddwd, sum, pairs, llvm::ConstantInt::get(pairs->getType(), 1));
}

Value* nibbles_one_by_one(llvm::IRBuilder<>& b, Value* sum, Value* nibbles, Value* bytes) {
  for (int shift = 0; shift < 32; shift += 8) {
    const auto byte = [&](Value* word) { return b.CreateAShr(b.CreateShl(word, shift), 24); };
    sum = b.CreateAdd(sum, b.CreateMul(byte(nibbles), byte(bytes)));
  }
  return sum;
}

}  // namespace

Value* emit_dot_nibbles(llvm::IRBuilder<>& builder, const Target& target, Value* sum, Value* bytes, Value* nibbles) {
  nibbles = builder.CreateAnd(nibbles, 0x0f0f0f0f);
  // A nibble is a byte of either sign.
  const DotProduct* row = best_dot_product(target, DType::Int8, DType::Int8, 4);
  if (row == nullptr) row = best_dot_product(target, DType::UInt8, DType::Int8, 4);
  const bool has_pairs = target.isa == Isa::Avx2 || target.isa == Isa::Avx512;
  const int lanes = lanes_of(sum);
  if (lanes == 1 || (row == nullptr && !has_pairs)) return nibbles_one_by_one(builder, sum, nibbles, bytes);
  const int width = std::clamp(static_cast<int>(std::bit_ceil<unsigned>(lanes)), kLeastLanes, target.lanes());
  std::vector<Value*> parts;
  for (int start = 0; start < lanes; start += width) {
    const auto part = [&](Value* whole) { return pick(builder, whole, start, width); };
    parts.push_back(row != nullptr ? instruction(builder, row->instruction, part(sum), part(nibbles), part(bytes))
                                   : nibbles_in_pairs(builder, part(sum), part(nibbles), part(bytes)));
  }
  return pick(builder, parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder, parts), 0, lanes);
}

Value* emit_dot(llvm::IRBuilder<>& builder, const Target& target, Value* sum, int steps, DotOperand first,
                DotOperand second) {
  const int lanes = lanes_of(sum);
  const DotProduct* row = best_dot_product(target, first.dtype, second.dtype, steps);
  if (row == nullptr || lanes == 1 || is_float(row->first) != sum->getType()->isFPOrFPVectorTy()) {
    return step_by_step(builder, sum, steps, first, second);
  }
  if (!fits_operand(first.dtype, row->first) || !fits_operand(second.dtype, row->second)) std::swap(first, second);
  const int width = std::clamp(static_cast<int>(std::bit_ceil<unsigned>(lanes)), kLeastLanes, target.lanes());
  const auto words = [&](const DotOperand& operand, DType dtype, int start) {
    const bool is_shared = lanes_of(operand.value) == steps;
    Value* part = is_shared ? operand.value : pick(builder, operand.value, start * steps, width * steps);
    part = builder.CreateBitCast(emit_cast(builder, operand.dtype, dtype, part),
                                 register_type(builder.getContext(), DType::Int32, is_shared ? 1 : width));
    return is_shared ? builder.CreateVectorSplat(width, part) : part;
  };
  std::vector<Value*> parts;
  for (int start = 0; start < lanes; start += width) {
    Value* x = words(first, row->first, start);
    Value* y = words(second, row->second, start);
    parts.push_back(instruction(builder, row->instruction, pick(builder, sum, start, width), x, y));
  }
  return pick(builder, parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder, parts), 0, lanes);
}

}  // namespace tilesmith
