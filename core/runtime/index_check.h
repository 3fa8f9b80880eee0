/* Looks for indices that are out of range, during a run. Kernels clamp them and say nothing, so a check changes
 * no kernel and no schedule. */
#pragma once

#include <stdatomic.h>

#include "runtime/plan.h"
#include "runtime/pool.h"

/* What a run found. */
typedef struct ts_fault {
  const ts_check* _Atomic check; /* the first that failed, or null */
  _Atomic int64_t index;         /* the greatest that it refused, whichever threads did the work */
} ts_fault;

/* A check at the sizes of one run. */
typedef struct ts_checker {
  const ts_check* check;
  ts_fault* fault;
  void* const* indices; /* will point to the first of them */
  int64_t low;
  int64_t high;
  int64_t count; /* at least 1 */
  int64_t shape[TS_MOST_DIMENSIONS];
  int64_t strides[TS_MOST_DIMENSIONS];
  ts_step work;
} ts_checker;

void ts_clear_fault(ts_fault* fault);

/* Gives a step that does `work`, and checks a like share of the indices after each part of it. A gather that goes
 * through them in order has then just brought them into the cache. The step keeps `checker`. */
ts_step ts_check_step(ts_checker* checker, ts_step work);
