#include "runtime/sizes.h"

#include <stddef.h>

#include "runtime/status.h"

static int64_t combine(int64_t operation, int64_t a, int64_t b) {
  switch (operation) {
    case TS_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case TS_MULTIPLY: return (int64_t)((uint64_t)a * (uint64_t)b);
    case TS_DIVIDE: return b > 0 ? a / b - (a % b < 0) : 0;
    case TS_MIN: return a < b ? a : b;
    default: return a > b ? a : b;
  }
}

void ts_evaluate(int64_t first_formula, int64_t end_formula, int64_t* slots) {
  for (int64_t position = first_formula; position < end_formula; ++position) {
    const ts_formula* formula = &ts_export_formulas[position];
    slots[ts_slot_of_formula(position)] =
        combine(formula->operation, ts_value(formula->first, slots), ts_value(formula->second, slots));
  }
}

static ts_verdict refusal(int status, int64_t text) { return (ts_verdict){status, ts_export_texts + text, NULL}; }

static const ts_state_plan* full_state(const int64_t* dimensions) {
  for (int64_t state = 0; state < ts_export_plan.state_count; ++state) {
    const ts_tensor* tensor = ts_state_tensor(state);
    const ts_size* limits = &ts_export_sizes[ts_export_states[state].first_limit];
    for (int64_t d = 0; d < tensor->rank; ++d) {
      if (dimensions[tensor->first_dimension + d] > limits[d].constant) return &ts_export_states[state];
    }
  }
  return NULL;
}

static const ts_variable* read_variables(const int64_t* dimensions, bool is_fresh, int64_t* slots) {
  for (int64_t number = 0; number < ts_export_plan.variable_count; ++number) {
    const ts_variable* variable = &ts_export_variables[number];
    const bool starts = is_fresh && variable->dimension >= ts_export_plan.input_dimensions;
    const int64_t value = starts ? variable->low : dimensions[variable->dimension];
    if (value < variable->low || value > variable->high) return variable;
    slots[TS_FIRST_VARIABLE + number] = value;
  }
  return NULL;
}

static const ts_tensor* misfit(int64_t* dimensions, bool is_fresh, const int64_t* slots) {
  for (const ts_tensor* tensor = ts_export_tensors; tensor != ts_output_tensor(0); ++tensor) {
    for (int64_t d = tensor->first_dimension; d < tensor->first_dimension + tensor->rank; ++d) {
      const int64_t wanted = ts_value(ts_export_sizes[d], slots);
      if (is_fresh && d >= ts_export_plan.input_dimensions) dimensions[d] = wanted;
      if (dimensions[d] != wanted || wanted < 0) return tensor;
    }
  }
  return NULL;
}

static ts_verdict choose_case(const int64_t* slots) {
  for (const ts_case* chosen = ts_export_cases; chosen != ts_export_cases + ts_export_plan.case_count; ++chosen) {
    if (ts_value(chosen->when, slots) == 0) continue;
    for (int64_t position = chosen->first_condition; position < chosen->end_condition; ++position) {
      const ts_condition* condition = &ts_export_conditions[position];
      if (ts_value(condition->holds, slots) == 0) return refusal(TS_BAD_SIZE, condition->text);
    }
    return (ts_verdict){TS_OK, NULL, chosen};
  }
  return (ts_verdict){TS_BAD_SIZE, "the model does not work at these sizes", NULL};
}

/* Ranges come before formulas, so that none is evaluated where it could overflow. */
ts_verdict ts_judge_shapes(int64_t* dimensions, bool is_fresh, int64_t* slots) {
  const ts_state_plan* full = is_fresh ? NULL : full_state(dimensions);
  if (full != NULL) return refusal(TS_STATE_FULL, full->text);
  for (int64_t slot = 0; slot < TS_FIRST_VARIABLE; ++slot) slots[slot] = 0;
  const ts_variable* outside = read_variables(dimensions, is_fresh, slots);
  if (outside != NULL) return refusal(TS_BAD_SIZE, outside->text);
  ts_evaluate(0, ts_export_plan.shape_formula_count, slots);
  const ts_tensor* tensor = misfit(dimensions, is_fresh, slots);
  return tensor != NULL ? refusal(TS_BAD_SIZE, tensor->text) : choose_case(slots);
}

void ts_write_output_shapes(int64_t first_shape, const int64_t* slots, int64_t* const* shapes) {
  for (int64_t output = 0; output < ts_export_plan.output_count; ++output) {
    const ts_tensor* tensor = ts_output_tensor(output);
    const ts_size* sizes = &ts_export_sizes[first_shape + tensor->first_dimension];
    for (int64_t d = 0; d < tensor->rank && shapes[output] != NULL; ++d) shapes[output][d] = ts_value(sizes[d], slots);
  }
}
