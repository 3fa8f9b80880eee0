#include "runtime/state.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/sizes.h"
#include "runtime/status.h"

bool ts_open_state(ts_state* state) {
  state->is_fresh = true;
  if (ts_export_plan.state_count == 0) return true;
  /* Each row of a cache has room for the whole capacity, and is filled from its start. */
  state->memory = ts_reserve_pages(ts_export_plan.state_bytes, true);
  state->tensors = calloc(2 * (size_t)ts_export_plan.state_count, sizeof(void*));
  if (state->memory.data == NULL || state->tensors == NULL) return false;
  for (int64_t number = 0; number < ts_export_plan.state_count; ++number) {
    state->tensors[2 * number] = state->memory.data + ts_export_states[number].past;
    state->tensors[2 * number + 1] = state->memory.data + ts_export_states[number].present;
  }
  return true;
}

void ts_close_state(ts_state* state) {
  ts_unmap_pages(state->memory);
  free(state->tensors);
}

static int64_t count_of(const int64_t* shape, int64_t rank) {
  int64_t count = 1;
  for (int64_t d = 0; d < rank; ++d) count *= shape[d];
  return count;
}

/* From a dense tensor, or with zeros if that is null. */
static void fill(ts_state* state, int64_t number, const int64_t* dimensions, const char* from) {
  const ts_state_plan* plan = &ts_export_states[number];
  const ts_tensor* tensor = ts_state_tensor(number);
  const int64_t* shape = dimensions + tensor->first_dimension;
  const ts_size* room = &ts_export_sizes[plan->first_limit + tensor->rank];
  /* Dimensions from this one on make a piece with no gaps. */
  int64_t outer = plan->past == plan->present && tensor->rank > 0 ? tensor->rank - 1 : 0;
  while (outer > 0 && shape[outer] == room[outer].constant) --outer;
  const int64_t bytes = count_of(shape + outer, tensor->rank - outer) * tensor->element_bytes;
  for (int64_t piece = 0; bytes > 0 && piece < count_of(shape, outer); ++piece) {
    int64_t offset = 0, stride = tensor->element_bytes;
    for (int64_t d = tensor->rank - 1, rest = piece; d >= 0; stride *= room[d--].constant) {
      if (d >= outer) continue;
      offset += rest % shape[d] * stride;
      rest /= shape[d];
    }
    char* into = (char*)state->tensors[2 * number] + offset;
    if (from != NULL) {
      memcpy(into, from + piece * bytes, (size_t)bytes);
    } else {
      memset(into, 0, (size_t)bytes);
    }
  }
}

void ts_zero_state(ts_state* state, const int64_t* dimensions) {
  for (int64_t number = 0; number < ts_export_plan.state_count; ++number) fill(state, number, dimensions, NULL);
}

static bool fits(int64_t number, const int64_t* shape) {
  const ts_tensor* tensor = ts_state_tensor(number);
  const ts_size* limits = &ts_export_sizes[ts_export_states[number].first_limit];
  for (int64_t d = 0; d < tensor->rank; ++d) {
    const int64_t least = ts_export_sizes[tensor->first_dimension + d].slot == 0 ? limits[d].constant : 0;
    if (shape[d] < least || shape[d] > limits[d].constant) return false;
  }
  return true;
}

int ts_load_state(ts_state* state, const void* const* tensors, const int64_t* const* shapes, int64_t* dimensions,
                  const char** reason) {
  for (int64_t number = 0; number < ts_export_plan.state_count; ++number) {
    const ts_tensor* tensor = ts_state_tensor(number);
    if (tensors == NULL || shapes == NULL || (tensor->rank > 0 && shapes[number] == NULL)) return TS_BAD_ARGUMENT;
    if (!fits(number, shapes[number])) {
      *reason = ts_export_texts + tensor->text;
      return TS_BAD_SIZE;
    }
    if (tensors[number] == NULL && count_of(shapes[number], tensor->rank) > 0) return TS_BAD_ARGUMENT;
  }
  for (int64_t number = 0; number < ts_export_plan.state_count; ++number) {
    const ts_tensor* tensor = ts_state_tensor(number);
    for (int64_t d = 0; d < tensor->rank; ++d) dimensions[tensor->first_dimension + d] = shapes[number][d];
    fill(state, number, dimensions, tensors[number]);
  }
  state->is_fresh = false;
  return TS_OK;
}

bool ts_advance_state(ts_state* state, const ts_case* chosen, const int64_t* slots, int64_t* dimensions) {
  const ts_plan* plan = &ts_export_plan;
  for (int64_t number = 0; number < plan->state_count; ++number) {
    void* past = state->tensors[2 * number];
    state->tensors[2 * number] = state->tensors[2 * number + 1];
    state->tensors[2 * number + 1] = past;
  }
  state->is_fresh = false;
  bool changed = false;
  for (int64_t d = 0; d < plan->state_dimensions; ++d) {
    const int64_t next = ts_value(ts_export_sizes[chosen->first_true_shape + plan->output_dimensions + d], slots);
    changed |= next != dimensions[plan->input_dimensions + d];
    dimensions[plan->input_dimensions + d] = next;
  }
  return changed;
}
