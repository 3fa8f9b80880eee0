/* The thread pool, and the one walker that runs phases for both trials and exported models. */
#pragma once

#include <stdbool.h>

#include "runtime/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TS_MAX_THREADS = 1024 };

/* A phase with its memory. */
typedef struct ts_step {
  ts_phase phase;
  void* const* args;
  void* scratch;
  bool keeps_subnormals; /* otherwise they are flushed to zero */
} ts_step;

typedef struct ts_pool ts_pool;

/* `threads` counts the caller, and is from 1 to TS_MAX_THREADS. Returns null if they cannot be started. */
ts_pool* ts_pool_create(int threads);
void ts_pool_destroy(ts_pool* pool);

int64_t ts_now_ns(void);

/* Runs the steps in order, rounding to nearest. `locals` holds each thread's own scratch. `times`, unless null,
 * gets count + 1 readings of ts_now_ns(): the start, then each step's end. One caller at a time. */
void ts_pool_run(ts_pool* pool, const ts_step* steps, int64_t count, void* const* locals, int64_t* times);

#ifdef __cplusplus
}
#endif
