// An item is kRounds rounds of kChains independent sums, which is enough to hide their latency on any core.
#include "runner/bare_arithmetic.h"

#include <iterator>

#include "target/dot_products.h"

namespace tilesmith {
namespace {

constexpr int64_t kRounds = 1 << 15;

#if defined(__x86_64__)

constexpr int64_t kChains = 13;

// In `text`, \n is the number of a sum's register. Those from 13 up are free.
#define TILESMITH_LOOP(text)                                                                                      \
  +[](void* const*, void*, void*, int64_t begin, int64_t end) {                                                   \
    int64_t rounds = (end - begin) * kRounds;                                                                     \
    asm volatile("vzeroall\n .p2align 6\n 1:\n .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12\n" text                        \
                 "\n .endr\n dec %0\n jnz 1b\n vzeroupper"                                                        \
                 : "+r"(rounds)                                                                                   \
                 :                                                                                                \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                   "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                                                  \
  }
#define TILESMITH_INTO_SUM(name, r) TILESMITH_LOOP(name " %%" r "14, %%" r "15, %%" r "\\n")
#define TILESMITH_THEN_ADD(name, r) \
  TILESMITH_LOOP(name " %%" r "14, %%" r "15, %%" r "13\n vpaddd %%" r "13, %%" r "\\n, %%" r "\\n")

ts_phase_function multiply_adds(bool wide, bool float64) {
  if (float64) return wide ? TILESMITH_INTO_SUM("vfmadd231pd", "zmm") : TILESMITH_INTO_SUM("vfmadd231pd", "ymm");
  return wide ? TILESMITH_INTO_SUM("vfmadd231ps", "zmm") : TILESMITH_INTO_SUM("vfmadd231ps", "ymm");
}

// Without {vex}, an assembler chooses AVX-512's encoding.
ts_phase_function dots(bool wide, DotInstruction instruction) {
  switch (instruction) {
    case DotInstruction::Vpdpbusd:
      return wide ? TILESMITH_INTO_SUM("vpdpbusd", "zmm") : TILESMITH_INTO_SUM("%{vex%} vpdpbusd", "ymm");
    case DotInstruction::Vpdpwssd:
      return wide ? TILESMITH_INTO_SUM("vpdpwssd", "zmm") : TILESMITH_INTO_SUM("%{vex%} vpdpwssd", "ymm");
    case DotInstruction::Vpmaddwd:
      return wide ? TILESMITH_THEN_ADD("vpmaddwd", "zmm") : TILESMITH_THEN_ADD("vpmaddwd", "ymm");
    case DotInstruction::Vdpbf16ps: return TILESMITH_INTO_SUM("vdpbf16ps", "zmm");
    default: return nullptr;
  }
}

#else

constexpr int64_t kChains = 16;

// In `text`, \n is the number of a sum's register, and v0 is zero.
#define TILESMITH_LOOP(text)                                                                                       \
  +[](void* const*, void*, void*, int64_t begin, int64_t end) {                                                    \
    int64_t rounds = (end - begin) * kRounds;                                                                      \
    asm volatile("movi v0.4s, 0\n 1:\n .irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" text              \
                 "\n .endr\n subs %0, %0, 1\n b.ne 1b"                                                             \
                 : "+r"(rounds)                                                                                    \
                 :                                                                                                 \
                 : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", \
                   "v28", "v29", "v30", "v31");                                                                    \
  }

ts_phase_function multiply_adds(bool, bool float64) {
  return float64 ? TILESMITH_LOOP("fmla v\\n\\().2d, v0.2d, v0.2d") : TILESMITH_LOOP("fmla v\\n\\().4s, v0.4s, v0.4s");
}

// By their encodings, because the assembler knows only the baseline's names.
ts_phase_function dots(bool, DotInstruction instruction) {
  switch (instruction) {
    case DotInstruction::Usdot: return TILESMITH_LOOP(".inst 0x4e809c00 + \\n");
    case DotInstruction::Sdot: return TILESMITH_LOOP(".inst 0x4e809400 + \\n");
    case DotInstruction::Udot: return TILESMITH_LOOP(".inst 0x6e809400 + \\n");
    case DotInstruction::Bfdot: return TILESMITH_LOOP(".inst 0x6e40fc00 + \\n");
    default: return nullptr;
  }
}

#endif

}  // namespace

std::optional<BareArithmetic> bare_arithmetic(const BareWork& work) {
  static const Target kHost = host_target();
  const bool wide = work.lanes == 16;
  if (wide && kHost.isa != Isa::Avx512) return std::nullopt;
  const auto operations = static_cast<double>(2 * kRounds * kChains * work.lanes);
  if (work.dot < 0) return BareArithmetic{multiply_adds(wide, work.float64), operations / (work.float64 ? 2 : 1)};

  if (work.dot >= std::ssize(dot_products())) return std::nullopt;
  const DotProduct& dot = dot_products()[static_cast<size_t>(work.dot)];
  const ts_phase_function function = dots(wide, dot.instruction);
  if (function == nullptr || !kHost.features.includes(dot.needs)) return std::nullopt;
  return BareArithmetic{function, operations * dot.steps};
}

}  // namespace tilesmith
