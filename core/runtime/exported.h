/* The plan of the library that the runtime is built into. Export defines these, so the files that include this are
 * built only as bitcode. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/plan.h"

extern const ts_plan ts_export_plan;
extern const ts_variable ts_export_variables[];
extern const ts_formula ts_export_formulas[];
extern const ts_size ts_export_sizes[];
extern const ts_tensor ts_export_tensors[];
extern const ts_state_plan ts_export_states[];
extern const ts_condition ts_export_conditions[];
extern const ts_case ts_export_cases[];
extern const ts_block ts_export_blocks[];
extern const ts_call ts_export_calls[];
extern const ts_place ts_export_places[];
extern const ts_check ts_export_checks[];
extern const char ts_export_texts[];
extern const ts_kernel* const ts_export_kernels[];

static inline const ts_tensor* ts_state_tensor(int64_t state) {
  return &ts_export_tensors[ts_export_plan.input_count + state];
}

static inline const ts_tensor* ts_output_tensor(int64_t output) {
  return ts_state_tensor(ts_export_plan.state_count + output);
}

/* Of the inputs and the states. */
static inline int64_t ts_given_dimensions(void) {
  return ts_export_plan.input_dimensions + ts_export_plan.state_dimensions;
}
