/* What a compiled kernel looks like to the code that runs it. Kernels start no threads and allocate nothing. */
#pragma once

#include <stdint.h>

/* Does items begin to end - 1 of a phase. Items are independent, so any threads may share them out in any way.
 * `args` holds the DAG's arguments, aligned to their elements, and then the kernel's prepared buffers.
 * `scratch` is shared by the threads and carries values from phase to phase. `local` is the calling thread's own.
 * Those two and the prepared buffers are aligned to 64 bytes, and may start with any content. */
typedef void (*ts_phase_function)(void* const* args, void* scratch, void* local, int64_t begin, int64_t end);

typedef struct ts_phase {
  ts_phase_function function;
  int64_t items;
} ts_phase;

/* Each phase starts when the one before it is complete. */
typedef struct ts_phase_list {
  const ts_phase* phases;
  int64_t count;
  int64_t scratch_bytes;
  int64_t local_bytes;
} ts_phase_list;

typedef struct ts_kernel {
  ts_phase_list run;
  ts_phase_list prepare; /* run once: fills the prepared buffers from the constant arguments */
  const int64_t* prepared_bytes;
  int64_t prepared_count;
  uint64_t features; /* what its code needs of ts_cpu_features() */
} ts_kernel;
