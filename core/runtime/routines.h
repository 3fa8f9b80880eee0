/* The work that no kernel does, because its loops depend on the data. Each routine runs on the calling thread, on dense
 * tensors, and writes no more than its sizes give it room for. A `count` is the int64 that would have been written. */
#pragma once

#include <stdint.h>

/* Each with its tensors, inputs first, and then its sizes. Positions and counts are int64. */
typedef enum ts_routine {
  /* flags (bytes); count, positions. Sizes: elements, room. */
  TS_NON_ZERO,
  /* rows of keys (int64); count, first positions, each row's place among those, their counts, and as many int64 of
   * scratch as there are rows. Sizes: rows, width, and whether the result is sorted. All have room for every row. */
  TS_UNIQUE,
  /* boxes, scores, the most for a class (int64), the most overlap and the least score; count, triples, and
   * TS_SUPPRESSION_SCRATCH int64 for each box. Sizes: batches, classes, boxes, room, whether boxes have centres,
   * whether there is a least score. The count is -1 if the overlap is not from 0 to 1. */
  TS_SUPPRESS,
  /* a key (uint64) for one random tensor. Sizes: the node's own seed. */
  TS_DRAW,
} ts_routine;

enum { TS_SUPPRESSION_SCRATCH = 4, TS_MOST_ROUTINE_SIZES = 8 };

typedef struct ts_random {
  uint64_t seed;
  uint64_t draws;
} ts_random;

void ts_run_routine(ts_routine routine, void* const* tensors, const int64_t* sizes, ts_random* random);
