/* One instance of an exported model: its memory, its threads, and its steps at the sizes of the last run. */
#pragma once

#include "runtime/index_check.h"
#include "runtime/pool.h"
#include "runtime/routines.h"
#include "runtime/sizes.h"
#include "runtime/state.h"
#include "runtime/weights.h"

typedef struct ts_instance {
  ts_weights* weights;
  ts_pool* pool;
  int threads;
  ts_pages workspace; /* after each thread's scratch, unless that is sparse */
  ts_pages sparse_locals;
  char* temporaries;
  void** locals;
  ts_state state;
  int64_t* dimensions; /* of the inputs that were last accepted, and of the state as it is now */

  /* The layout, which holds for `dimensions` unless `chosen` is null. */
  const ts_case* chosen;
  int64_t* slots;
  void** args;      /* follows ts_export_places */
  int64_t* rebound; /* the places in the caller's tensors and the state, which move from run to run */
  int64_t rebound_count;
  int64_t* active; /* the calls that run */
  int64_t active_count;
  ts_step* steps;
  int64_t* first_steps; /* for each active call, and then the number of steps */
  ts_checker* checkers; /* follows ts_export_checks */

  /* Where a walk is. The lists of calls and steps above are then those of its block. */
  int64_t block;
  int64_t calls_done; /* of the active ones; -1 before the block is entered */
  ts_random random, random_in_run;

  int64_t* times;
  void** kept;                 /* by run_part: a call's arguments, and then a copy of the one that it overwrote */
  int64_t kept_end;            /* of that part, or 0 once anything else has run */
  ts_fault fault;              /* of the last run */
  atomic_bool busy;            /* whoever sets it may use all the above */
  const char* _Atomic refusal; /* of the sizes that were last given, or null */
} ts_instance;

/* Takes over one user of the weights, whatever status it returns. `threads` may be 0. */
int ts_open_instance(ts_weights* weights, int threads, ts_instance** result);
void ts_close_instance(ts_instance* self);

static inline void ts_note_refusal(ts_instance* self, const char* reason) {
  atomic_store_explicit(&self->refusal, reason, memory_order_relaxed);
}

/* In these two, `shapes` are the inputs'. Null means those that were last accepted. */

/* As ts_judge_shapes, with the instance's state. It notes a refusal, and changes nothing else of the instance. */
ts_verdict ts_judge_inputs(ts_instance* self, const int64_t* const* shapes, int64_t* dimensions, int64_t* slots);

/* Makes the layout hold for these shapes, or returns why not. It does nothing if the layout holds already. */
int ts_lay_out(ts_instance* self, const int64_t* const* shapes);

/* Of a model that has blocks, ts_lay_out leaves the calls to this. The block's formulas have their values. */
void ts_lay_out_block(ts_instance* self, const ts_block* block);

/* How many of the active calls come before this one of the plan. */
int64_t ts_active_before(const ts_instance* self, int64_t call);

/* Points the layout at the tensors of a run. Returns a status. */
int ts_bind_tensors(ts_instance* self, const void* const* inputs, void* const* outputs);
