/* From the shapes that a run is given to its case and the values of the plan's formulas. It keeps nothing. */
#pragma once

#include <stdbool.h>

#include "runtime/exported.h"

static inline int64_t ts_value(ts_size size, const int64_t* slots) {
  return (int64_t)((uint64_t)size.constant + (uint64_t)slots[size.slot]);
}

static inline int64_t ts_slot_of_formula(int64_t formula) {
  return TS_FIRST_VARIABLE + ts_export_plan.variable_count + ts_export_plan.inner_count + formula;
}

void ts_evaluate(int64_t first_formula, int64_t end_formula, int64_t* slots);

typedef struct ts_verdict {
  int status;
  const char* reason;    /* unless that is TS_OK */
  const ts_case* chosen; /* if it is */
} ts_verdict;

/* `dimensions` are those of the inputs and the states. A state that `is_fresh` has no shape yet, and gets its first
 * one written there. Fills the slots up to the end of the plan's shape formulas. */
ts_verdict ts_judge_shapes(int64_t* dimensions, bool is_fresh, int64_t* slots);

/* Skips the outputs whose pointers are null. */
void ts_write_output_shapes(int64_t first_shape, const int64_t* slots, int64_t* const* shapes);
