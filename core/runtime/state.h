/* The tensors that an instance keeps between runs. A run never writes what the state held when it began: it appends, or
 * fills a second buffer. So the state changes only in ts_advance_state, and a run that fails needs no undoing. */
#pragma once

#include <stdbool.h>

#include "runtime/exported.h"
#include "runtime/pages.h"

typedef struct ts_state {
  ts_pages memory;
  void** tensors; /* each one's past, then its present */
  bool is_fresh;  /* it has neither shapes nor values, and the next run gives it both */
} ts_state;

/* Returns false if there is no memory. */
bool ts_open_state(ts_state* state);
void ts_close_state(ts_state* state);

/* Each `dimensions` is those of the inputs and the states. */

void ts_zero_state(ts_state* state, const int64_t* dimensions);

/* Copies dense tensors in. Returns a status, and changes nothing unless that is TS_OK. `reason` gets why a shape is
 * refused. */
int ts_load_state(ts_state* state, const void* const* tensors, const int64_t* const* shapes, int64_t* dimensions,
                  const char** reason);

/* After a run of this case. Returns whether a shape changed. */
bool ts_advance_state(ts_state* state, const ts_case* chosen, const int64_t* slots, int64_t* dimensions);
