/* A model as data: what export writes into a library and its weights file, and the runtime reads. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Kernels expect this of scratch and prepared buffers. Everything in the weights and the workspace has it. */
enum { TS_ALIGNMENT = 64 };

/* A run's sizes are worked out in a row of slots. The first holds 0. From TS_FIRST_VARIABLE on, which is aligned for
 * the kernels that read them, come the model's size variables, then the inner ones that a run sets on its way, and then
 * the value of each formula. */
enum { TS_FIRST_VARIABLE = TS_ALIGNMENT / sizeof(int64_t) };

/* A number that may vary between runs: the constant plus what the slot holds. */
typedef struct ts_size {
  int64_t constant;
  int64_t slot;
} ts_size;

/* Sums and products wrap. A quotient is rounded down, and is 0 where the divisor is not positive. */
typedef enum ts_operation { TS_ADD, TS_MULTIPLY, TS_DIVIDE, TS_MIN, TS_MAX } ts_operation;

/* It reads only slots before its own. */
typedef struct ts_formula {
  int64_t operation;
  ts_size first;
  ts_size second;
} ts_formula;

/* A `text` below is a position in the plan's texts, and says why a run is refused. The dimensions of all inputs, and
 * then of all states, are numbered in one row. The plan's list of sizes starts with their formulas. */
typedef struct ts_variable {
  int64_t low;
  int64_t high;
  int64_t dimension; /* that gives its value */
  int64_t text;
} ts_variable;

/* The inputs, then the states, then the outputs. */
typedef struct ts_tensor {
  int64_t rank;
  int64_t first_dimension; /* of an output: counted from a case's `first_shape` */
  int64_t element_bytes;
  int64_t text;
} ts_tensor;

typedef struct ts_state_plan {
  int64_t past; /* offsets in the state's memory; equal if it grows in place */
  int64_t present;
  int64_t first_limit; /* in the sizes: the most that a run takes of each dimension, then the room that each has */
  int64_t text;        /* for when it is full */
} ts_state_plan;

typedef struct ts_condition {
  ts_size holds;
  int64_t text;
  int64_t status;
} ts_condition;

typedef enum ts_ending {
  TS_GO_ON,
  /* The variable `target` takes the int64 at the place. The two conditions after the block's hold its least and its
   * most value. */
  TS_READ,
  TS_SET,     /* the sizes are pairs: a variable, and its new value */
  TS_JUMP,    /* to the block `target`, if the size is 0 */
  TS_ROUTINE, /* `target` is the ts_routine, with its tensors in the places */
} ts_ending;

/* Calls that run one after the other, with no variable changing. A run evaluates the formulas, checks the conditions,
 * makes the calls, and then does what the ending says. */
typedef struct ts_block {
  int64_t first_formula, end_formula;
  int64_t first_condition, end_condition;
  int64_t first_call, end_call;
  int64_t ending;
  int64_t target;
  int64_t first_place, end_place;
  int64_t first_size, end_size;
} ts_block;

/* The runs whose sizes meet `when`. A model of fixed sizes has one. Each pair is a range, without its end. */
typedef struct ts_case {
  ts_size when;
  int64_t first_condition, end_condition;
  int64_t first_shape; /* in the sizes: the dimensions of the outputs, and then of the states after the run */
  int64_t first_formula, end_formula; /* those that only its calls need */
  int64_t first_call, end_call;
  ts_size workspace_bytes;
  /* With blocks, `first_shape` has the most that each dimension can be, and this has what they are after the last. */
  int64_t first_true_shape;
  int64_t first_block, end_block;
} ts_case;

typedef enum ts_region { TS_NOWHERE, TS_INPUT, TS_OUTPUT, TS_WEIGHTS, TS_WORKSPACE, TS_STATE, TS_VARIABLES } ts_region;

/* Where one argument of a call lies. */
typedef struct ts_place {
  int64_t region;
  /* Which input or output. Of a state, twice its number, and one more for its present. Of the variables, how many
   * places further on the call finds those that its kernel reads. */
  int64_t index;
  ts_size offset; /* in bytes */
} ts_place;

typedef struct ts_call {
  int64_t kernel;
  ts_size when; /* it runs unless this is 0 */
  int64_t first_place, end_place;
  int64_t first_check, end_check;
  int64_t first_items;    /* in the sizes: the items of each of its phases */
  ts_size scratch_offset; /* in the workspace */
  int64_t keeps_subnormals;
  int64_t overwritten, overwritten_bytes; /* the argument whose memory its result takes, unless the bytes are 0 */
} ts_call;

enum { TS_MOST_DIMENSIONS = 16 };

/* Indices from data, each of which must be from `low` to `high`. */
typedef struct ts_check {
  int64_t place;
  int64_t element_bytes; /* 4 or 8 */
  ts_size low;
  ts_size high;
  int64_t text;
  int64_t rank;
  int64_t first_size; /* in the sizes: each dimension and its stride, innermost first */
} ts_check;

typedef struct ts_plan {
  int64_t isa;
  int64_t threads;
  int64_t input_count;
  int64_t state_count;
  int64_t output_count;
  int64_t input_dimensions;
  int64_t state_dimensions;
  int64_t output_dimensions;
  int64_t variable_count;
  int64_t inner_count;
  int64_t block_count;         /* 0 if every run is straight, and then the inputs' shapes decide all */
  int64_t data_has_a_say;      /* in an output's shape */
  int64_t shape_formula_count; /* the first so many choose a case, check its conditions and give its shapes */
  int64_t formula_count;
  int64_t case_count;
  int64_t call_count;
  int64_t place_count;
  int64_t check_count;
  int64_t workspace_bytes; /* at the bound, as is the next */
  int64_t state_bytes;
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
