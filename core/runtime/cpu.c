#include "runtime/cpu.h"

#if defined(__x86_64__)

#include <cpuid.h>

static bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

bool ts_cpu_supports(ts_isa isa) {
  const unsigned vector_state = 0x06, wide_vector_state = 0xe0;
  unsigned a = 0, b = 0, c = 0, d = 0, state = 0;
  if (isa == TS_ISA_NEON || !__get_cpuid(1, &a, &b, &c, &d)) return false;
  if (!has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT | bit_SSE4_2)) return false;
  __asm__ volatile("xgetbv" : "=a"(state), "=d"(d) : "c"(0));
  if (!__get_cpuid(0x80000001, &a, &b, &c, &d) || !has_all(c, bit_LZCNT)) return false;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
  if (!has_all(state, vector_state) || !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2)) return false;
  return isa == TS_ISA_AVX2 || (has_all(state, wide_vector_state) &&
                                has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL));
}

uint64_t ts_cpu_features(void) {
  unsigned last_subleaf = 0, b = 0, c = 0, d = 0, later = 0, unused[3];
  if (!ts_cpu_supports(TS_ISA_AVX2)) return 0;
  __get_cpuid_count(7, 0, &last_subleaf, &b, &c, &d);
  if (last_subleaf >= 1) __get_cpuid_count(7, 1, &later, &unused[0], &unused[1], &unused[2]);
  const unsigned avx_vnni = 1 << 4; /* GCC's header has no name for it */
  uint64_t features = TS_FEATURE_F16C;
  if (has_all(later, avx_vnni)) features |= TS_FEATURE_AVX_VNNI;
  if (!ts_cpu_supports(TS_ISA_AVX512)) return features;
  if (has_all(c, bit_AVX512VNNI)) features |= TS_FEATURE_AVX512_VNNI;
  if (has_all(later, bit_AVX512BF16)) features |= TS_FEATURE_AVX512_BF16;
  if (has_all(d, bit_AVX512FP16)) features |= TS_FEATURE_AVX512_FP16;
  return features;
}

void ts_keep_subnormals(bool keep) {
  const unsigned flush_results = 0x8000, flush_operands = 0x0040, mask_exceptions = 0x1f80;
  ts_restore_mode(keep ? mask_exceptions : flush_results | flush_operands | mask_exceptions);
}

uint64_t ts_enter_kernel_mode(void) {
  const uint64_t mode = __builtin_ia32_stmxcsr();
  ts_keep_subnormals(false);
  return mode;
}

void ts_restore_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }

void ts_spin_hint(void) { __builtin_ia32_pause(); }

#elif defined(__aarch64__)

#include <sys/auxv.h>

bool ts_cpu_supports(ts_isa isa) { return isa == TS_ISA_NEON; }

/* Linux reports only what all of the cores have. */
uint64_t ts_cpu_features(void) {
  const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
  uint64_t features = 0;
  if (first & HWCAP_ASIMDDP) features |= TS_FEATURE_ARM_DOT_PRODUCT;
  if ((first & HWCAP_FPHP) && (first & HWCAP_ASIMDHP)) features |= TS_FEATURE_ARM_FP16;
  if (second & HWCAP2_BF16) features |= TS_FEATURE_ARM_BF16;
  if (second & HWCAP2_I8MM) features |= TS_FEATURE_ARM_I8MM;
  return features;
}

void ts_keep_subnormals(bool keep) {
  const uint64_t flush_to_zero = 1 << 24;
  ts_restore_mode(keep ? 0 : flush_to_zero);
}

uint64_t ts_enter_kernel_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  ts_keep_subnormals(false);
  return mode;
}

void ts_restore_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

/* Most cores treat `yield` as nothing at all, while `isb` waits some tens of cycles. */
void ts_spin_hint(void) { __asm__ volatile("isb"); }

#else
#error "Tilesmith runs on x86-64 and AArch64"
#endif
