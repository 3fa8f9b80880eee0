/* A model as data: what export writes into a library and its weights file, and the runtime reads. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Kernels expect this of scratch and prepared buffers. Everything in the weights and the workspace has it. */
enum { TS_ALIGNMENT = 64 };

typedef enum ts_region { TS_NOWHERE, TS_INPUT, TS_OUTPUT, TS_WEIGHTS, TS_WORKSPACE } ts_region;

/* Where one argument of a call lies. */
typedef struct ts_place {
  int64_t region;
  int64_t index;  /* which input or output */
  int64_t offset; /* in bytes */
} ts_place;

typedef struct ts_call {
  int64_t kernel;
  int64_t first_place;
  int64_t scratch_offset; /* in the workspace */
  int64_t keeps_subnormals;
  int64_t check_count; /* the next so many of the plan's checks come before it */
} ts_call;

enum { TS_MOST_DIMENSIONS = 16 };

/* Indices from data, each of which must be from `low` to `high`. */
typedef struct ts_check {
  int64_t place;
  int64_t element_bytes; /* 4 or 8 */
  int64_t low;
  int64_t high;
  int64_t text; /* where its description starts in the plan's texts */
  int64_t count;
  int64_t rank;
  int64_t shape[TS_MOST_DIMENSIONS]; /* innermost first */
  int64_t strides[TS_MOST_DIMENSIONS];
} ts_check;

typedef struct ts_plan {
  int64_t isa;
  int64_t threads;
  int64_t call_count;
  int64_t place_count;
  int64_t check_count;
  int64_t workspace_bytes;
  int64_t weights_bytes;
  uint64_t checksum_seed; /* stands for the kernels, so that equal bytes packed for other code do not pass */
  uint64_t checksum;
} ts_plan;

#define TS_WEIGHTS_MAGIC "TSMITHW1"

/* The weights file is this and then `bytes` bytes. */
typedef struct ts_weights_header {
  char magic[8];
  int64_t bytes;
  uint64_t checksum;
  char reserved[40];
} ts_weights_header;

/* The checksum of the weights is the seed plus this for each piece. `offset` is a multiple of 8. Zeros add nothing. */
uint64_t ts_checksum_piece(const void* piece, int64_t offset, int64_t bytes);

#ifdef __cplusplus
}
#endif
