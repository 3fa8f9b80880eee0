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
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
  if (!has_all(state, vector_state) || !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2)) return false;
  return isa == TS_ISA_AVX2 || (has_all(state, wide_vector_state) &&
                                has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL));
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

bool ts_cpu_supports(ts_isa isa) { return isa == TS_ISA_NEON; }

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
