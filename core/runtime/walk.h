/* Takes a run through the blocks of its case: those of a model with branches, loops or sizes that data decides. */
#pragma once

#include "runtime/instance.h"

/* Runs the active calls from `begin` to `end` - 1, and returns a status. */
typedef int (*ts_work)(ts_instance* self, int64_t begin, int64_t end, void* context);

/* The instance is laid out. */
void ts_start_walk(ts_instance* self);

/* Goes on from where it was, and stops before the first call from `end_call` on, or at the end. Returns a status. */
int ts_walk(ts_instance* self, const void* const* inputs, void* const* outputs, int64_t end_call, ts_work work,
            void* context);
