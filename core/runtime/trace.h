/* Runs steps as the pool does, and notes when each thread works on each. An ordinary run pays nothing for it. */
#pragma once

#include "runtime/pool.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a library's trace function tells its caller. Times are in seconds since the run began. */
typedef void (*ts_span_function)(void* context, long thread, long call, long phase, double begin, double end);

/* In nanoseconds since the run began. `end` is 0 if the thread took no item. */
typedef struct ts_span {
  int64_t begin;
  int64_t end;
} ts_span;

/* Returns a span for each of the first thread's steps, then for the second's, and so on, which the caller frees. If
 * there is no memory for them, it runs nothing and returns null. `times` is as for ts_pool_run, and is not null. */
ts_span* ts_trace_steps(ts_pool* pool, int threads, const ts_step* steps, int64_t count, void* const* locals,
                        int64_t* times);

#ifdef __cplusplus
}
#endif
