#include "codegen/features.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include <optional>
#include <utility>

#include "base/error.h"

namespace tilesmith {
namespace {

using enum CpuFeature;

// By the start of an intrinsic's name.
constexpr std::pair<llvm::StringLiteral, CpuFeature> kIntrinsics[] = {
    {"llvm.x86.avx512.vpdp", Avx512Vnni},      {"llvm.x86.avx512bf16.", Avx512Bf16},
    {"llvm.x86.avx512fp16.", Avx512Fp16},      {"llvm.aarch64.neon.sdot", ArmDotProduct},
    {"llvm.aarch64.neon.udot", ArmDotProduct}, {"llvm.aarch64.neon.bf", ArmBf16},
    {"llvm.aarch64.neon.usdot", ArmI8mm},      {"llvm.aarch64.neon.smmla", ArmI8mm},
    {"llvm.aarch64.neon.ummla", ArmI8mm},      {"llvm.aarch64.neon.usmmla", ArmI8mm},
};

std::optional<CpuFeature> feature_of(const llvm::IntrinsicInst& call, const Target& target) {
  const llvm::StringRef name = call.getCalledFunction()->getName();
  for (const auto& [start, feature] : kIntrinsics) {
    if (!name.starts_with(start)) continue;
    // Up to 256 bits, one intrinsic has an encoding in each of the two kinds of VNNI.
    const bool is_narrow = feature == Avx512Vnni && !name.ends_with(".512");
    return is_narrow && !target.features.has(Avx512Vnni) ? AvxVnni : feature;
  }
  return std::nullopt;
}

bool computes_in_half(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  const bool is_fma = call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::fma;
  return (is_fma || instruction.isBinaryOp()) && instruction.getType()->getScalarType()->isHalfTy();
}

}  // namespace

CpuFeatures features_used(const llvm::Function& function, const Target& target) {
  CpuFeatures used;
  for (const llvm::Instruction& instruction : llvm::instructions(function)) {
    // Without either, LLVM goes through float32.
    if (computes_in_half(instruction)) used = used | (target.features & CpuFeatures::of({Avx512Fp16, ArmFp16}));
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (const auto feature = call != nullptr ? feature_of(*call, target) : std::nullopt) {
      used = used | CpuFeatures::of({*feature});
    }
  }
  if (const CpuFeatures lacking = used.without(target.features); !lacking.empty()) {
    fail("the code needs {}, which {} lacks", lacking.names().front(), target.name());
  }
  return used;
}

}  // namespace tilesmith
