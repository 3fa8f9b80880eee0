/* A library's weights in memory, which any number of instances read. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "runtime/pages.h"

typedef struct ts_weights {
  ts_pages memory;
  _Atomic int64_t users;
} ts_weights;

/* Reads the file, which may be a pipe, or else maps it. Returns a status, and with TS_OK, weights that have one user.
 */
int ts_open_weights(const char* path, bool maps, ts_weights** result);

/* Each may be called from any thread. The last user's release frees them. */
ts_weights* ts_retain_weights(ts_weights* weights);
void ts_release_weights(ts_weights* weights);
