/* What the functions of an exported library return. Applications may store these numbers, so they never change. */
#pragma once

typedef enum ts_status {
  TS_OK,
  TS_BAD_ARGUMENT,
  TS_WRONG_CPU,
  TS_UNREADABLE_WEIGHTS,
  TS_FOREIGN_WEIGHTS,
  TS_DAMAGED_WEIGHTS,
  TS_NO_MEMORY,
  TS_NO_THREADS,
  TS_BAD_INDEX,
  TS_BUSY,
  TS_BAD_SIZE,
  TS_STATE_FULL,
  TS_OVER_BOUND,
} ts_status;
