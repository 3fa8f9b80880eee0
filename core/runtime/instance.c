#include "runtime/instance.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/status.h"

enum {
  kPage = 4096, /* prefetchers stay within a page, so they leave other threads' scratch alone */
  /* Where sizes vary, a thread's scratch is laid out for the bound. If that is larger, most runs use bits of it. */
  kMostDenseLocalBytes = 2 << 20,
};

static const ts_phase_list* phases_of(const ts_call* call) { return &ts_export_kernels[call->kernel]->run; }

static int64_t round_up(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

/* One more than asked, since calloc may answer null for none. */
static void* new_array(int64_t count, size_t size) { return calloc((size_t)count + 1, size); }

static bool allocate_lists(ts_instance* self, int64_t step_count) {
  const ts_plan* plan = &ts_export_plan;
  const int64_t slot_bytes = ts_slot_of_formula(plan->formula_count) * (int64_t)sizeof(int64_t);
  self->slots = aligned_alloc(TS_ALIGNMENT, (size_t)round_up(slot_bytes, TS_ALIGNMENT));
  self->locals = new_array(self->threads, sizeof(void*));
  self->dimensions = new_array(ts_given_dimensions(), sizeof(int64_t));
  self->args = new_array(plan->place_count, sizeof(void*));
  self->rebound = new_array(plan->place_count, sizeof(int64_t));
  self->active = new_array(plan->call_count, sizeof(int64_t));
  self->steps = new_array(step_count, sizeof(ts_step));
  self->first_steps = new_array(plan->call_count, sizeof(int64_t));
  self->times = new_array(step_count, sizeof(int64_t));
  self->checkers = new_array(plan->check_count, sizeof(ts_checker));
  return self->slots && self->locals && self->dimensions && self->args && self->rebound && self->active &&
         self->steps && self->first_steps && self->times && self->checkers;
}

static bool map_memory(ts_instance* self, int64_t local_bytes) {
  const bool varies = ts_export_plan.variable_count + ts_export_plan.inner_count > 0;
  const bool is_sparse = varies && local_bytes > kMostDenseLocalBytes;
  const int64_t start = is_sparse ? 0 : self->threads * local_bytes, bytes = start + ts_export_plan.workspace_bytes;
  self->workspace = varies ? ts_reserve_pages(bytes, false) : ts_map_pages(bytes);
  if (is_sparse) self->sparse_locals = ts_reserve_pages(self->threads * local_bytes, true);
  char* locals = is_sparse ? self->sparse_locals.data : self->workspace.data;
  if (self->workspace.data == NULL || locals == NULL) return false;
  if (!varies) memset(self->workspace.data, 0, (size_t)bytes); /* so that the first run meets no page faults */
  self->temporaries = self->workspace.data + start;
  for (int thread = 0; thread < self->threads; ++thread) self->locals[thread] = locals + thread * local_bytes;
  return true;
}

static int start(ts_instance* self) {
  const ts_plan* plan = &ts_export_plan;
  int64_t step_count = 0, local_bytes = 0;
  for (const ts_call* call = ts_export_calls; call != ts_export_calls + plan->call_count; ++call) {
    step_count += phases_of(call)->count;
    if (phases_of(call)->local_bytes > local_bytes) local_bytes = phases_of(call)->local_bytes;
  }
  if (!allocate_lists(self, step_count) || !map_memory(self, round_up(local_bytes, kPage)) ||
      !ts_open_state(&self->state)) {
    return TS_NO_MEMORY;
  }
  /* A dimension that varies is out of range until a run gives it. */
  for (int64_t d = 0; d < plan->input_dimensions; ++d) {
    self->dimensions[d] = ts_export_sizes[d].slot == 0 ? ts_export_sizes[d].constant : -1;
  }
  if (plan->variable_count == 0) ts_lay_out(self, NULL);
  self->pool = ts_pool_create(self->threads);
  return self->pool != NULL ? TS_OK : TS_NO_THREADS;
}

int ts_open_instance(ts_weights* weights, int threads, ts_instance** result) {
  ts_instance* self = calloc(1, sizeof(ts_instance));
  if (self == NULL) {
    ts_release_weights(weights);
    return TS_NO_MEMORY;
  }
  self->weights = weights;
  self->threads = threads != 0 ? threads : (int)ts_export_plan.threads;
  const int status = start(self);
  if (status == TS_OK) {
    *result = self;
  } else {
    ts_close_instance(self);
  }
  return status;
}

void ts_close_instance(ts_instance* self) {
  ts_pool_destroy(self->pool);
  ts_release_weights(self->weights);
  ts_unmap_pages(self->workspace);
  ts_unmap_pages(self->sparse_locals);
  ts_close_state(&self->state);
  void* const lists[] = {self->slots, self->locals,      self->dimensions, self->args,     self->rebound, self->active,
                         self->steps, self->first_steps, self->times,      self->checkers, self->kept};
  for (size_t list = 0; list < sizeof lists / sizeof *lists; ++list) free(lists[list]);
  free(self);
}

static void lay_out_place(ts_instance* self, int64_t position) {
  const ts_place* place = &ts_export_places[position];
  switch (place->region) {
    case TS_NOWHERE: break;
    case TS_WEIGHTS: self->args[position] = self->weights->memory.data + ts_value(place->offset, self->slots); break;
    case TS_WORKSPACE: self->args[position] = self->temporaries + ts_value(place->offset, self->slots); break;
    case TS_VARIABLES: self->args[position] = self->slots + TS_FIRST_VARIABLE + place->index; break;
    default: self->rebound[self->rebound_count++] = position;
  }
}

static ts_step checked_step(ts_instance* self, int64_t position, ts_step work) {
  const ts_check* check = &ts_export_checks[position];
  ts_checker* checker = &self->checkers[position];
  checker->check = check;
  checker->fault = &self->fault;
  checker->indices = self->args + check->place;
  checker->low = ts_value(check->low, self->slots);
  checker->high = ts_value(check->high, self->slots);
  checker->count = 1;
  for (int64_t d = 0; d < check->rank; ++d) {
    checker->shape[d] = ts_value(ts_export_sizes[check->first_size + 2 * d], self->slots);
    checker->strides[d] = ts_value(ts_export_sizes[check->first_size + 2 * d + 1], self->slots);
    checker->count *= checker->shape[d];
  }
  if (checker->count == 0) return work;
  lay_out_place(self, check->place);
  return ts_check_step(checker, work);
}

static void lay_out_call(ts_instance* self, int64_t position) {
  const ts_call* call = &ts_export_calls[position];
  const ts_phase_list* list = phases_of(call);
  for (int64_t place = call->first_place; place < call->end_place; ++place) lay_out_place(self, place);
  int64_t count = self->first_steps[self->active_count];
  for (int64_t phase = 0; phase < list->count; ++phase) {
    const int64_t items = ts_value(ts_export_sizes[call->first_items + phase], self->slots);
    self->steps[count++] = (ts_step){{list->phases[phase].function, items},
                                     self->args + call->first_place,
                                     self->temporaries + ts_value(call->scratch_offset, self->slots),
                                     call->keeps_subnormals != 0};
  }
  for (int64_t check = call->first_check; check < call->end_check; ++check) {
    self->steps[count - 1] = checked_step(self, check, self->steps[count - 1]);
  }
  self->active[self->active_count++] = position;
  self->first_steps[self->active_count] = count;
}

static void lay_out_calls(ts_instance* self, int64_t first_call, int64_t end_call) {
  self->rebound_count = self->active_count = 0;
  for (int64_t call = first_call; call < end_call; ++call) {
    if (ts_value(ts_export_calls[call].when, self->slots) != 0) lay_out_call(self, call);
  }
}

void ts_lay_out_block(ts_instance* self, const ts_block* block) {
  lay_out_calls(self, block->first_call, block->end_call);
  for (int64_t place = block->first_place; place < block->end_place; ++place) lay_out_place(self, place);
}

int64_t ts_active_before(const ts_instance* self, int64_t call) {
  int64_t count = 0;
  while (count < self->active_count && self->active[count] < call) ++count;
  return count;
}

ts_verdict ts_judge_inputs(ts_instance* self, const int64_t* const* shapes, int64_t* dimensions, int64_t* slots) {
  const ts_plan* plan = &ts_export_plan;
  for (int64_t d = shapes != NULL ? plan->input_dimensions : 0; d < ts_given_dimensions(); ++d) {
    dimensions[d] = self->dimensions[d];
  }
  for (int64_t input = 0; shapes != NULL && input < plan->input_count; ++input) {
    const ts_tensor* tensor = &ts_export_tensors[input];
    for (int64_t d = 0; d < tensor->rank; ++d) dimensions[tensor->first_dimension + d] = shapes[input][d];
  }
  const ts_verdict verdict = ts_judge_shapes(dimensions, plan->state_count > 0 && self->state.is_fresh, slots);
  ts_note_refusal(self, verdict.reason);
  return verdict;
}

static bool are_the_last(const ts_instance* self, const int64_t* const* shapes) {
  for (int64_t input = 0; shapes != NULL && input < ts_export_plan.input_count; ++input) {
    const ts_tensor* tensor = &ts_export_tensors[input];
    for (int64_t d = 0; d < tensor->rank; ++d) {
      if (shapes[input][d] != self->dimensions[tensor->first_dimension + d]) return false;
    }
  }
  return true;
}

int ts_lay_out(ts_instance* self, const int64_t* const* shapes) {
  if (self->chosen != NULL && are_the_last(self, shapes)) {
    ts_note_refusal(self, NULL);
    return TS_OK;
  }
  int64_t dimensions[ts_given_dimensions() + 1];
  self->chosen = NULL;
  const ts_verdict verdict = ts_judge_inputs(self, shapes, dimensions, self->slots);
  if (verdict.status != TS_OK) return verdict.status;
  ts_evaluate(verdict.chosen->first_formula, verdict.chosen->end_formula, self->slots);
  if (ts_value(verdict.chosen->workspace_bytes, self->slots) > ts_export_plan.workspace_bytes) {
    ts_note_refusal(self, "the workspace is too small for these sizes");
    return TS_BAD_SIZE;
  }
  memcpy(self->dimensions, dimensions, (size_t)ts_given_dimensions() * sizeof(int64_t));
  self->chosen = verdict.chosen;
  self->block = self->chosen->end_block;
  lay_out_calls(self, self->chosen->first_call, ts_export_plan.block_count > 0 ? 0 : self->chosen->end_call);
  return TS_OK;
}

static bool is_empty(const ts_instance* self, const ts_place* place) {
  const bool is_input = place->region == TS_INPUT;
  const ts_tensor* tensor = is_input ? &ts_export_tensors[place->index] : ts_output_tensor(place->index);
  const ts_size* shape = &ts_export_sizes[(is_input ? 0 : self->chosen->first_shape) + tensor->first_dimension];
  for (int64_t d = 0; d < tensor->rank; ++d) {
    if (ts_value(shape[d], self->slots) == 0) return true;
  }
  return false;
}

int ts_bind_tensors(ts_instance* self, const void* const* inputs, void* const* outputs) {
  for (int64_t position = 0; position < self->rebound_count; ++position) {
    const ts_place* place = &ts_export_places[self->rebound[position]];
    void* const* tensors = place->region == TS_INPUT    ? (void* const*)inputs
                           : place->region == TS_OUTPUT ? outputs
                                                        : self->state.tensors;
    char* tensor = tensors != NULL ? tensors[place->index] : NULL;
    if (tensor == NULL && !is_empty(self, place)) return TS_BAD_ARGUMENT;
    self->args[self->rebound[position]] = tensor != NULL ? tensor + ts_value(place->offset, self->slots) : NULL;
  }
  return TS_OK;
}
