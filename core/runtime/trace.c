#include "runtime/trace.h"

#include <stdlib.h>

/* A traced step gets these in the place of the shared scratch and of the thread's own. */
typedef struct traced {
  const ts_step* step;
  int64_t position;
} traced;

typedef struct lane {
  void* local;
  ts_span* spans;
} lane;

static void run_traced(void* const* args, void* scratch, void* local, int64_t begin, int64_t end) {
  const traced* own = scratch;
  const lane* thread = local;
  ts_span* span = &thread->spans[own->position];
  if (span->end == 0) span->begin = ts_now_ns();
  own->step->phase.function(args, own->step->scratch, thread->local, begin, end);
  span->end = ts_now_ns();
}

ts_span* ts_trace_steps(ts_pool* pool, int threads, const ts_step* steps, int64_t count, void* const* locals,
                        int64_t* times) {
  const size_t room = (size_t)count + 1; /* calloc may answer null for none */
  ts_span* spans = calloc(room * (size_t)threads, sizeof(ts_span));
  ts_step* wrappers = calloc(room, sizeof(ts_step));
  traced* wrapped = calloc(room, sizeof(traced));
  lane* lanes = calloc((size_t)threads, sizeof(lane));
  void** lane_pointers = calloc((size_t)threads, sizeof(void*));
  if (spans && wrappers && wrapped && lanes && lane_pointers) {
    for (int64_t position = 0; position < count; ++position) {
      const ts_step* step = &steps[position];
      wrapped[position] = (traced){step, position};
      wrappers[position] =
          (ts_step){{run_traced, step->phase.items}, step->args, &wrapped[position], step->keeps_subnormals};
    }
    for (int thread = 0; thread < threads; ++thread) {
      lanes[thread] = (lane){locals[thread], spans + thread * count};
      lane_pointers[thread] = &lanes[thread];
    }
    ts_pool_run(pool, wrappers, count, lane_pointers, times);
    for (ts_span* span = spans; span < spans + threads * count; ++span) {
      /* One more nanosecond keeps a span from ending at 0 on a coarse clock. */
      if (span->end != 0) *span = (ts_span){span->begin - times[0], span->end - times[0] + 1};
    }
  } else {
    free(spans);
    spans = NULL;
  }
  free(wrappers);
  free(wrapped);
  free(lanes);
  free(lane_pointers);
  return spans;
}
