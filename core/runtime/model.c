/* The functions of an exported library. This file is built only as bitcode: export defines the ts_export_ symbols,
 * and gives each ts_entry_ function the library's prefix instead. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cpu.h"
#include "runtime/index_check.h"
#include "runtime/pages.h"
#include "runtime/plan.h"
#include "runtime/pool.h"
#include "runtime/status.h"
#include "runtime/trace.h"

extern const ts_plan ts_export_plan;
extern const ts_call ts_export_calls[];
extern const ts_place ts_export_places[];
extern const ts_check ts_export_checks[];
extern const char ts_export_texts[];
extern const ts_kernel* const ts_export_kernels[];

typedef struct model {
  ts_pool* pool;
  int threads;
  ts_pages memory; /* the workspace, each thread's scratch, then the weights */
  char* weights;
  void** locals;
  void** args;      /* follows ts_export_places */
  int64_t* rebound; /* the places in the caller's tensors, which move from run to run */
  int64_t rebound_count;
  ts_step* steps;
  int64_t* first_steps; /* for each call, and then the number of steps */
  int64_t* times;
  ts_checker* checkers; /* follows ts_export_checks */
  ts_fault fault;       /* of the last run */
  atomic_bool busy;     /* whoever sets it may use all the above */
} model;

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
    default: return "unknown status";
  }
}

/* Returns `if_short` at the end of the file. */
static int read_all(int file, void* into, int64_t bytes, int if_short) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = read(file, (char*)into + done, (size_t)(bytes - done));
    if (count == 0) return if_short;
    if (count < 0 && errno != EINTR) return TS_UNREADABLE_WEIGHTS;
    if (count > 0) done += count;
  }
  return TS_OK;
}

static int read_weights(int file, char* weights) {
  const ts_plan* plan = &ts_export_plan;
  ts_weights_header header;
  int status = read_all(file, &header, sizeof header, TS_FOREIGN_WEIGHTS);
  if (status != TS_OK) return status;
  if (memcmp(header.magic, TS_WEIGHTS_MAGIC, sizeof header.magic) != 0 || header.bytes != plan->weights_bytes ||
      header.checksum != plan->checksum) {
    return TS_FOREIGN_WEIGHTS;
  }
  status = read_all(file, weights, plan->weights_bytes, TS_DAMAGED_WEIGHTS);
  if (status != TS_OK) return status;
  const uint64_t checksum = plan->checksum_seed + ts_checksum_piece(weights, 0, plan->weights_bytes);
  return checksum == plan->checksum ? TS_OK : TS_DAMAGED_WEIGHTS;
}

static const ts_phase_list* phases_of(int64_t call) { return &ts_export_kernels[ts_export_calls[call].kernel]->run; }

/* One more than asked, since calloc may answer null for none. */
static void* new_array(int64_t count, size_t size) { return calloc((size_t)count + 1, size); }

static int allocate(model* self, int threads) {
  const ts_plan* plan = &ts_export_plan;
  const int64_t page = 4096; /* prefetchers stay within a page, so they leave other threads' scratch alone */
  int64_t step_count = 0, local_bytes = 0;
  for (int64_t call = 0; call < plan->call_count; ++call) {
    step_count += phases_of(call)->count;
    if (phases_of(call)->local_bytes > local_bytes) local_bytes = phases_of(call)->local_bytes;
  }
  local_bytes = (local_bytes + page - 1) / page * page;
  const int64_t locals_at = (plan->workspace_bytes + page - 1) / page * page;
  const int64_t weights_at = locals_at + threads * local_bytes;

  self->memory = ts_map_pages(weights_at + plan->weights_bytes);
  self->locals = new_array(threads, sizeof(void*));
  self->args = new_array(plan->place_count, sizeof(void*));
  self->rebound = new_array(plan->place_count, sizeof(int64_t));
  self->steps = new_array(step_count, sizeof(ts_step));
  self->first_steps = new_array(plan->call_count, sizeof(int64_t));
  self->times = new_array(step_count, sizeof(int64_t));
  self->checkers = new_array(plan->check_count, sizeof(ts_checker));
  if (!self->memory.data || !self->locals || !self->args || !self->rebound || !self->steps || !self->first_steps ||
      !self->times || !self->checkers) {
    return TS_NO_MEMORY;
  }
  memset(self->memory.data, 0, (size_t)weights_at); /* so that the first run meets no page faults */
  for (int thread = 0; thread < threads; ++thread) {
    self->locals[thread] = self->memory.data + locals_at + thread * local_bytes;
  }
  self->weights = self->memory.data + weights_at;
  return TS_OK;
}

static void lay_out_steps(model* self) {
  for (int64_t position = 0; position < ts_export_plan.place_count; ++position) {
    const ts_place* place = &ts_export_places[position];
    if (place->region == TS_WEIGHTS) self->args[position] = self->weights + place->offset;
    if (place->region == TS_WORKSPACE) self->args[position] = self->memory.data + place->offset;
    if (place->region == TS_INPUT || place->region == TS_OUTPUT) self->rebound[self->rebound_count++] = position;
  }
  int64_t count = 0, check = 0;
  for (int64_t position = 0; position < ts_export_plan.call_count; ++position) {
    const ts_call* call = &ts_export_calls[position];
    const ts_phase_list* list = phases_of(position);
    for (int64_t phase = 0; phase < list->count; ++phase) {
      self->steps[count++] = (ts_step){list->phases[phase], self->args + call->first_place,
                                       self->memory.data + call->scratch_offset, call->keeps_subnormals != 0};
    }
    for (const int64_t end = check + call->check_count; check < end; ++check) {
      self->checkers[check] = (ts_checker){.check = &ts_export_checks[check],
                                           .fault = &self->fault,
                                           .indices = self->args + ts_export_checks[check].place};
      self->steps[count - 1] = ts_check_step(&self->checkers[check], self->steps[count - 1]);
    }
    self->first_steps[position + 1] = count;
  }
}

static int start(model* self, const char* weights_path, int threads) {
  int status = allocate(self, threads);
  if (status != TS_OK) return status;
  const int file = open(weights_path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return TS_UNREADABLE_WEIGHTS;
  status = read_weights(file, self->weights);
  close(file);
  if (status != TS_OK) return status;
  lay_out_steps(self);
  self->threads = threads;
  self->pool = ts_pool_create(threads);
  return self->pool != NULL ? TS_OK : TS_NO_THREADS;
}

void ts_entry_destroy(model* self) {
  if (self == NULL) return;
  ts_pool_destroy(self->pool);
  ts_unmap_pages(self->memory);
  free(self->locals);
  free(self->args);
  free(self->rebound);
  free(self->steps);
  free(self->first_steps);
  free(self->times);
  free(self->checkers);
  free(self);
}

static bool cpu_has_all_that_is_used(void) {
  uint64_t used = 0;
  for (int64_t call = 0; call < ts_export_plan.call_count; ++call) {
    used |= ts_export_kernels[ts_export_calls[call].kernel]->features;
  }
  return ts_cpu_supports((ts_isa)ts_export_plan.isa) && (used & ~ts_cpu_features()) == 0;
}

int ts_entry_create(const char* weights_path, int threads, model** result) {
  if (result == NULL) return TS_BAD_ARGUMENT;
  *result = NULL;
  if (weights_path == NULL || threads < 0 || threads > TS_MAX_THREADS) return TS_BAD_ARGUMENT;
  if (!cpu_has_all_that_is_used()) return TS_WRONG_CPU;
  model* self = calloc(1, sizeof(model));
  if (self == NULL) return TS_NO_MEMORY;
  const int status = start(self, weights_path, threads != 0 ? threads : (int)ts_export_plan.threads);
  if (status == TS_OK) {
    *result = self;
  } else {
    ts_entry_destroy(self);
  }
  return status;
}

static int begin_run(model* self, const void* const* inputs, void* const* outputs) {
  ts_clear_fault(&self->fault);
  for (int64_t position = 0; position < self->rebound_count; ++position) {
    const ts_place* place = &ts_export_places[self->rebound[position]];
    void* const* tensors = place->region == TS_INPUT ? (void* const*)inputs : outputs;
    if (tensors == NULL || tensors[place->index] == NULL) return TS_BAD_ARGUMENT;
    self->args[self->rebound[position]] = (char*)tensors[place->index] + place->offset;
  }
  return TS_OK;
}

static int status_of_run(model* self) { return atomic_load(&self->fault.check) != NULL ? TS_BAD_INDEX : TS_OK; }

static int run_calls(model* self, const void* const* inputs, void* const* outputs, int64_t begin, int64_t end,
                     double* call_seconds) {
  const int status = begin_run(self, inputs, outputs);
  if (status != TS_OK) return status;
  const int64_t first = self->first_steps[begin];
  ts_pool_run(self->pool, self->steps + first, self->first_steps[end] - first, self->locals,
              call_seconds != NULL ? self->times : NULL);
  for (int64_t call = begin; call_seconds != NULL && call < end; ++call) {
    const int64_t* steps = &self->first_steps[call];
    call_seconds[call] = 1e-9 * (double)(self->times[steps[1] - first] - self->times[steps[0] - first]);
  }
  return status_of_run(self);
}

static int trace_calls(model* self, ts_span_function note, void* context) {
  const int64_t count = self->first_steps[ts_export_plan.call_count];
  ts_span* spans = ts_trace_steps(self->pool, self->threads, self->steps, count, self->locals, self->times);
  if (spans == NULL) return TS_NO_MEMORY;
  for (int64_t call = 0; call < ts_export_plan.call_count; ++call) {
    const int64_t first = self->first_steps[call];
    for (int64_t step = first; step < self->first_steps[call + 1]; ++step) {
      for (int thread = 0; thread < self->threads; ++thread) {
        const ts_span span = spans[thread * count + step];
        if (span.end != 0)
          note(context, thread, call, step - first, 1e-9 * (double)span.begin, 1e-9 * (double)span.end);
      }
    }
  }
  free(spans);
  return status_of_run(self);
}

/* A second caller touches nothing but the flag. */
static int run_alone(model* self, const void* const* inputs, void* const* outputs, int64_t begin, int64_t end,
                     double* call_seconds) {
  if (self == NULL) return TS_BAD_ARGUMENT;
  if (atomic_exchange_explicit(&self->busy, true, memory_order_acquire)) return TS_BUSY;
  const int status = run_calls(self, inputs, outputs, begin, end, call_seconds);
  atomic_store_explicit(&self->busy, false, memory_order_release);
  return status;
}

int ts_entry_run(model* self, const void* const* inputs, void* const* outputs) {
  return run_alone(self, inputs, outputs, 0, ts_export_plan.call_count, NULL);
}

int ts_entry_profile(model* self, const void* const* inputs, void* const* outputs, double* call_seconds) {
  if (call_seconds == NULL) return TS_BAD_ARGUMENT;
  return run_alone(self, inputs, outputs, 0, ts_export_plan.call_count, call_seconds);
}

int ts_entry_trace(model* self, const void* const* inputs, void* const* outputs, ts_span_function note, void* context) {
  if (self == NULL || note == NULL) return TS_BAD_ARGUMENT;
  if (atomic_exchange_explicit(&self->busy, true, memory_order_acquire)) return TS_BUSY;
  int status = begin_run(self, inputs, outputs);
  if (status == TS_OK) status = trace_calls(self, note, context);
  atomic_store_explicit(&self->busy, false, memory_order_release);
  return status;
}

int ts_entry_run_part(model* self, const void* const* inputs, void* const* outputs, int64_t begin, int64_t end,
                      void* const** arguments) {
  if (self == NULL || begin < 0 || begin >= end || end > ts_export_plan.call_count) return TS_BAD_ARGUMENT;
  if (arguments != NULL) *arguments = self->args + ts_export_calls[end - 1].first_place;
  return run_alone(self, inputs, outputs, begin, end, NULL);
}

const char* ts_entry_bad_index(const model* self, int64_t* index) {
  const ts_check* check = self != NULL ? atomic_load(&self->fault.check) : NULL;
  if (check == NULL) return NULL;
  if (index != NULL) *index = atomic_load(&self->fault.index);
  return ts_export_texts + check->text;
}
