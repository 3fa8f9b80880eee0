/* Looks for indices that are out of range, as a step of a run. Kernels clamp them and say nothing, so a check changes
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

typedef struct ts_checker {
  const ts_check* check;
  ts_fault* fault;
} ts_checker;

void ts_clear_fault(ts_fault* fault);

/* `indices` will point to the first of them. The step keeps both arguments. */
ts_step ts_check_step(ts_checker* checker, void* const* indices);
