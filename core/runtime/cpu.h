/* What the runtime needs from the processor: its instruction sets, its floating-point mode and a spin hint. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ts_isa { TS_ISA_AVX2, TS_ISA_AVX512, TS_ISA_NEON } ts_isa;

/* Whether the processor has the instructions and the system has turned them on. */
bool ts_cpu_supports(ts_isa isa);

enum {
  TS_FEATURE_F16C = 1 << 0,
  TS_FEATURE_AVX_VNNI = 1 << 1,
  TS_FEATURE_AVX512_VNNI = 1 << 2,
  TS_FEATURE_AVX512_BF16 = 1 << 3,
  TS_FEATURE_AVX512_FP16 = 1 << 4,
  TS_FEATURE_ARM_DOT_PRODUCT = 1 << 5,
  TS_FEATURE_ARM_FP16 = 1 << 6,
  TS_FEATURE_ARM_BF16 = 1 << 7,
  TS_FEATURE_ARM_I8MM = 1 << 8,
};

/* Those of the above that the processor has and the system has turned on. */
uint64_t ts_cpu_features(void);

/* Makes this thread round to nearest, flush denormals and trap nothing. Returns the mode that it had. */
uint64_t ts_enter_kernel_mode(void);
void ts_restore_mode(uint64_t mode);
/* For a thread in kernel mode: turns the flushing off, or on again. */
void ts_keep_subnormals(bool keep);

void ts_spin_hint(void);

#ifdef __cplusplus
}
#endif
