/* The functions of an exported library. Export gives each ts_entry_ function the library's prefix instead. */
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/instance.h"
#include "runtime/status.h"
#include "runtime/trace.h"
#include "runtime/walk.h"

const char* ts_entry_status_text(int status) {
  switch (status) {
    case TS_OK: return "success";
    case TS_BAD_ARGUMENT: return "an argument is null or out of range";
    case TS_WRONG_CPU: return "this CPU lacks instructions that the library was built for";
    case TS_UNREADABLE_WEIGHTS: return "the weights file cannot be read";
    case TS_FOREIGN_WEIGHTS: return "the weights file is not this library's";
    case TS_DAMAGED_WEIGHTS: return "the weights file is damaged or cut short";
    case TS_NO_MEMORY: return "out of memory";
    case TS_NO_THREADS: return "the threads cannot be started";
    case TS_BAD_INDEX: return "an index from data is out of range, and was clamped";
    case TS_BUSY: return "the instance is busy: another thread is inside it";
    case TS_BAD_SIZE: return "a size is outside its range, or the sizes do not fit each other";
    case TS_STATE_FULL: return "the state is full";
    case TS_OVER_BOUND: return "data exceeded a bound";
    default: return "unknown status";
  }
}

static bool cpu_has_all_that_is_used(void) {
  uint64_t used = 0;
  for (int64_t call = 0; call < ts_export_plan.call_count; ++call) {
    used |= ts_export_kernels[ts_export_calls[call].kernel]->features;
  }
  return ts_cpu_supports((ts_isa)ts_export_plan.isa) && (used & ~ts_cpu_features()) == 0;
}

static bool is_thread_count(int threads) { return threads >= 0 && threads <= TS_MAX_THREADS; }

static int create(const char* weights_path, bool maps, int threads, ts_instance** result) {
  if (result == NULL) return TS_BAD_ARGUMENT;
  *result = NULL;
  if (weights_path == NULL || !is_thread_count(threads)) return TS_BAD_ARGUMENT;
  if (!cpu_has_all_that_is_used()) return TS_WRONG_CPU;
  ts_weights* weights = NULL;
  const int status = ts_open_weights(weights_path, maps, &weights);
  return status == TS_OK ? ts_open_instance(weights, threads, result) : status;
}

int ts_entry_create(const char* weights_path, int threads, ts_instance** result) {
  return create(weights_path, false, threads, result);
}

int ts_entry_create_mapped(const char* weights_path, int threads, ts_instance** result) {
  return create(weights_path, true, threads, result);
}

int ts_entry_share(const ts_instance* self, int threads, ts_instance** result) {
  if (result == NULL) return TS_BAD_ARGUMENT;
  *result = NULL;
  if (self == NULL || !is_thread_count(threads)) return TS_BAD_ARGUMENT;
  return ts_open_instance(ts_retain_weights(self->weights), threads, result);
}

void ts_entry_destroy(ts_instance* self) {
  if (self != NULL) ts_close_instance(self);
}

/* A second caller touches nothing but the flag. */
static int enter(ts_instance* self) {
  if (self == NULL) return TS_BAD_ARGUMENT;
  return atomic_exchange_explicit(&self->busy, true, memory_order_acquire) ? TS_BUSY : TS_OK;
}

static int leave(ts_instance* self, int status) {
  atomic_store_explicit(&self->busy, false, memory_order_release);
  return status;
}

/* Whether a list has a shape for each of these tensors that is no scalar. */
static bool is_complete(const int64_t* const* shapes, const ts_tensor* tensors, int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    if (tensors[index].rank > 0 && (shapes == NULL || shapes[index] == NULL)) return false;
  }
  return true;
}

static int take_shapes(ts_instance* self, const int64_t* const* shapes) {
  return is_complete(shapes, ts_export_tensors, ts_export_plan.input_count) ? ts_lay_out(self, shapes)
                                                                            : TS_BAD_ARGUMENT;
}

static int begin_run(ts_instance* self, const void* const* inputs, void* const* outputs) {
  ts_clear_fault(&self->fault);
  self->kept_end = 0;
  int status = ts_lay_out(self, NULL);
  if (status == TS_OK && ts_export_plan.block_count == 0) status = ts_bind_tensors(self, inputs, outputs);
  if (status == TS_OK && self->state.is_fresh) ts_zero_state(&self->state, self->dimensions);
  return status;
}

static int status_of_run(ts_instance* self, int status) {
  return status == TS_OK && atomic_load(&self->fault.check) != NULL ? TS_BAD_INDEX : status;
}

/* The context is null, or the times to fill. */
static int run_calls(ts_instance* self, int64_t begin, int64_t end, void* times) {
  const int64_t first = self->first_steps[begin];
  ts_pool_run(self->pool, self->steps + first, self->first_steps[end] - first, self->locals, times);
  return TS_OK;
}

/* Gives `work` all the calls of a run: at once, or block by block. */
static int run_all(ts_instance* self, const void* const* inputs, void* const* outputs, ts_work work, void* context) {
  const int status = begin_run(self, inputs, outputs);
  if (status != TS_OK) return status;
  if (ts_export_plan.block_count == 0) return status_of_run(self, work(self, 0, self->active_count, context));
  ts_start_walk(self);
  return status_of_run(self, ts_walk(self, inputs, outputs, INT64_MAX, work, context));
}

static int run_and_advance(ts_instance* self, const void* const* inputs, void* const* outputs,
                           int64_t* const* output_shapes) {
  const int status = run_all(self, inputs, outputs, run_calls, NULL);
  if (status != TS_OK && status != TS_BAD_INDEX) return status;
  if (output_shapes != NULL) ts_write_output_shapes(self->chosen->first_true_shape, self->slots, output_shapes);
  if (status != TS_OK) return status;
  if (ts_export_plan.block_count > 0) self->random = self->random_in_run;
  if (ts_advance_state(&self->state, self->chosen, self->slots, self->dimensions)) self->chosen = NULL;
  return status;
}

int ts_entry_run(ts_instance* self, const void* const* inputs, void* const* outputs) {
  const int status = enter(self);
  if (status != TS_OK) return status;
  if (ts_export_plan.variable_count == 0 && ts_export_plan.data_has_a_say == 0) {
    return leave(self, run_and_advance(self, inputs, outputs, NULL));
  }
  ts_note_refusal(self, ts_export_plan.variable_count > 0
                            ? "the model's sizes vary, so each run must be given its shapes"
                            : "data decides the outputs' sizes, so each run must be one that reports their shapes");
  return leave(self, TS_BAD_SIZE);
}

int ts_entry_run_shaped(ts_instance* self, const void* const* inputs, const int64_t* const* input_shapes,
                        void* const* outputs, int64_t* const* output_shapes) {
  int status = enter(self);
  if (status != TS_OK) return status;
  status = take_shapes(self, input_shapes);
  return leave(self, status == TS_OK ? run_and_advance(self, inputs, outputs, output_shapes) : status);
}

int ts_entry_output_shapes(const ts_instance* instance, const int64_t* const* input_shapes,
                           int64_t* const* output_shapes) {
  const ts_plan* plan = &ts_export_plan;
  ts_instance* self = (ts_instance*)instance; /* only its atomic members are written */
  if (self == NULL || !is_complete(input_shapes, ts_export_tensors, plan->input_count) ||
      !is_complete((const int64_t* const*)output_shapes, ts_output_tensor(0), plan->output_count)) {
    return TS_BAD_ARGUMENT;
  }
  /* Without a state, the answer depends on nothing that a run changes. */
  if (plan->state_count > 0 && enter(self) != TS_OK) return TS_BUSY;
  int64_t dimensions[ts_given_dimensions() + 1], slots[ts_slot_of_formula(plan->shape_formula_count)];
  const ts_verdict verdict = ts_judge_inputs(self, input_shapes, dimensions, slots);
  if (verdict.status == TS_OK) ts_write_output_shapes(verdict.chosen->first_shape, slots, output_shapes);
  return plan->state_count > 0 ? leave(self, verdict.status) : verdict.status;
}

int ts_entry_set_shapes(ts_instance* self, const int64_t* const* input_shapes) {
  const int status = enter(self);
  return status == TS_OK ? leave(self, take_shapes(self, input_shapes)) : status;
}

int ts_entry_reset(ts_instance* self) {
  const int status = enter(self);
  if (status != TS_OK) return status;
  self->state.is_fresh = true;
  if (ts_export_plan.state_count > 0) self->chosen = NULL;
  return leave(self, TS_OK);
}

int ts_entry_seed(ts_instance* self, uint64_t seed) {
  const int status = enter(self);
  if (status != TS_OK) return status;
  self->random = (ts_random){seed, 0};
  return leave(self, TS_OK);
}

int ts_entry_set_state(ts_instance* self, const void* const* states, const int64_t* const* shapes) {
  int status = enter(self);
  if (status != TS_OK) return status;
  const char* reason = NULL;
  status = ts_load_state(&self->state, states, shapes, self->dimensions, &reason);
  ts_note_refusal(self, reason);
  self->chosen = NULL;
  return leave(self, status);
}

static int profile_calls(ts_instance* self, int64_t begin, int64_t end, void* context) {
  double* call_seconds = context;
  run_calls(self, begin, end, self->times);
  for (int64_t position = begin; position < end; ++position) {
    const int64_t* steps = &self->first_steps[position];
    call_seconds[self->active[position]] += 1e-9 * (double)(self->times[steps[1]] - self->times[steps[0]]);
  }
  return TS_OK;
}

int ts_entry_profile(ts_instance* self, const void* const* inputs, void* const* outputs, double* call_seconds) {
  const int status = call_seconds != NULL ? enter(self) : TS_BAD_ARGUMENT;
  if (status != TS_OK) return status;
  for (int64_t call = 0; call < ts_export_plan.call_count; ++call) call_seconds[call] = 0;
  return leave(self, run_all(self, inputs, outputs, profile_calls, call_seconds));
}

typedef struct tracer {
  ts_span_function note;
  void* context;
  int64_t elapsed; /* in the blocks so far, without the time that noting them took */
} tracer;

static int trace_calls(ts_instance* self, int64_t begin, int64_t end, void* context) {
  tracer* own = context;
  const int64_t count = self->first_steps[end];
  ts_span* spans = ts_trace_steps(self->pool, self->threads, self->steps, count, self->locals, self->times);
  if (spans == NULL) return TS_NO_MEMORY;
  for (int64_t position = begin; position < end; ++position) {
    const int64_t first = self->first_steps[position];
    for (int64_t step = first; step < self->first_steps[position + 1]; ++step) {
      for (int thread = 0; thread < self->threads; ++thread) {
        const ts_span span = spans[thread * count + step];
        if (span.end == 0) continue;
        own->note(own->context, thread, self->active[position], step - first,
                  1e-9 * (double)(own->elapsed + span.begin), 1e-9 * (double)(own->elapsed + span.end));
      }
    }
  }
  free(spans);
  own->elapsed += self->times[count] - self->times[0];
  return TS_OK;
}

int ts_entry_trace(ts_instance* self, const void* const* inputs, void* const* outputs, ts_span_function note,
                   void* context) {
  const int status = note != NULL ? enter(self) : TS_BAD_ARGUMENT;
  tracer own = {note, context, 0};
  return status == TS_OK ? leave(self, run_all(self, inputs, outputs, trace_calls, &own)) : status;
}

static int walk_part(ts_instance* self, const void* const* inputs, void* const* outputs, int64_t begin, int64_t end,
                     void* const** arguments) {
  if (begin == 0) ts_start_walk(self);
  const int status = ts_walk(self, inputs, outputs, end, run_calls, NULL);
  const bool is_there = self->block < self->chosen->end_block && self->calls_done > 0;
  if (arguments != NULL && !(is_there && self->active[self->calls_done - 1] == end - 1)) *arguments = NULL;
  return status;
}

/* The last call stores its result over an operand. A copy shows the caller what it read, and lets it run again. */
static int run_part_with_copy(ts_instance* self, int64_t begin, int64_t end, void* const** arguments) {
  const ts_call* last = &ts_export_calls[end - 1];
  void* const* own = self->args + last->first_place;
  const size_t count = (size_t)(last->end_place - last->first_place), bytes = (size_t)last->overwritten_bytes;
  free((void*)self->kept);
  self->kept = (void**)calloc(1, count * sizeof(void*) + bytes);
  if (self->kept == NULL) return TS_NO_MEMORY;
  run_calls(self, ts_active_before(self, begin), ts_active_before(self, end - 1), NULL);
  for (size_t place = 0; place < count; ++place) self->kept[place] = own[place];
  self->kept[last->overwritten] = memcpy((void*)(self->kept + count), own[last->overwritten], bytes);
  self->kept_end = end;
  if (arguments != NULL) *arguments = self->kept;
  return run_calls(self, ts_active_before(self, end - 1), ts_active_before(self, end), NULL);
}

static void restore_operand(ts_instance* self, const ts_call* call) {
  memcpy(self->args[call->first_place + call->overwritten], self->kept[call->overwritten],
         (size_t)call->overwritten_bytes);
}

int ts_entry_run_part(ts_instance* self, const void* const* inputs, void* const* outputs, int64_t begin, int64_t end,
                      void* const** arguments) {
  if (self == NULL || begin < 0 || begin >= end || end > ts_export_plan.call_count) return TS_BAD_ARGUMENT;
  if (arguments != NULL) *arguments = self->args + ts_export_calls[end - 1].first_place;
  if (enter(self) != TS_OK) return TS_BUSY;
  if (self->kept_end == begin + 1) restore_operand(self, &ts_export_calls[begin]);
  int status = begin_run(self, inputs, outputs);
  if (status != TS_OK) return leave(self, status);
  if (ts_export_plan.block_count > 0) {
    status = walk_part(self, inputs, outputs, begin, end, arguments);
  } else if (ts_export_calls[end - 1].overwritten_bytes > 0) {
    status = run_part_with_copy(self, begin, end, arguments);
  } else {
    status = run_calls(self, ts_active_before(self, begin), ts_active_before(self, end), NULL);
  }
  return leave(self, status_of_run(self, status));
}

int64_t ts_entry_last_sizes(const ts_instance* self, const int64_t** values) {
  if (self == NULL || values == NULL) return 0;
  *values = self->slots + TS_FIRST_VARIABLE;
  return ts_export_plan.variable_count + ts_export_plan.inner_count;
}

const char* ts_entry_bad_index(const ts_instance* self, int64_t* index) {
  const ts_check* check = self != NULL ? atomic_load(&self->fault.check) : NULL;
  if (check == NULL) return NULL;
  if (index != NULL) *index = atomic_load(&self->fault.index);
  return ts_export_texts + check->text;
}

const char* ts_entry_bad_sizes(const ts_instance* self) { return self != NULL ? atomic_load(&self->refusal) : NULL; }
