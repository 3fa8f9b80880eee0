/* The caller opens each step and works on it with the others. Invariants:
 *  1. Each thread has a share: a contiguous range of the step's items, the same rows from layer to layer. A share is
 *     always cut into kChunks chunks, some perhaps empty, which any thread may claim.
 *  2. A share's `next` ticket only grows. Opening a step raises `limit` by kChunks, which frees that many tickets in
 *     every share, so nothing is reset between steps and a thread that wakes late finds nothing to claim.
 *  3. A step ends when all its chunks are counted done, not when all threads arrive. A thread that holds no chunk
 *     delays nobody.
 *  4. A thread reads `step` and `locals` only while it holds a chunk that is not yet counted, so they cannot change.
 *
 * A child of fork() has the pool but none of its threads. By 3, its caller then does every chunk itself.
 */
#include "runtime/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/cpu.h"

enum {
  kLine = 128, /* cores fetch cache lines in pairs */
  kChunks = 6,
  kSpinsPerLook = 32,
  kYieldAfterNs = 20000,
  kSleepAfterNs = 700000,
};

/* Where each chunk starts, in 32nds of a share. The last are small, so that threads finish together. */
static const int64_t kChunkStarts[kChunks + 1] = {0, 10, 18, 24, 28, 30, 32};

/* A value that threads wait on. */
typedef struct watched {
  _Atomic uint32_t value;
  _Atomic uint32_t sleepers;
} watched;

typedef struct share {
  alignas(kLine) _Atomic uint32_t next;
  ts_pool* pool;
  pthread_t thread;
  bool keeps_subnormals; /* the mode that the thread is in */
} share;

struct ts_pool {
  alignas(kLine) watched limit;
  ts_step step;
  void* const* locals;
  int threads;
  long process; /* that the threads are in */
  atomic_bool closing;
  alignas(kLine) watched done;
  share shares[];
};

int64_t ts_now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void add_and_wake(watched* word, uint32_t amount) {
  atomic_fetch_add(&word->value, amount);
  if (atomic_load(&word->sleepers) != 0) syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* Spins, then also yields in case the awaited thread needs this core, then sleeps. */
static uint32_t await_change(watched* word, uint32_t old) {
  for (int64_t start = 0;;) {
    for (int spin = 0; spin < kSpinsPerLook; ++spin) {
      const uint32_t value = atomic_load_explicit(&word->value, memory_order_acquire);
      if (value != old) return value;
      ts_spin_hint();
    }
    const int64_t now = ts_now_ns();
    if (start == 0) start = now;
    if (now - start > kSleepAfterNs) {
      atomic_fetch_add(&word->sleepers, 1);
      syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, old, NULL, NULL, 0);
      atomic_fetch_sub(&word->sleepers, 1);
    } else if (now - start > kYieldAfterNs) {
      sched_yield();
    }
  }
}

/* Rounds up, so that the few items of a small step fall to the first threads and their first chunks. */
static int64_t part_of(int64_t whole, int64_t numerator, int64_t denominator) {
  return (whole * numerator + denominator - 1) / denominator;
}

static void set_mode(share* own, const ts_step* step) {
  if (own->keeps_subnormals == step->keeps_subnormals) return;
  own->keeps_subnormals = step->keeps_subnormals;
  ts_keep_subnormals(step->keeps_subnormals);
}

/* Does the chunks that are left of `owner`'s share, and returns how many. */
static uint32_t drain_share(ts_pool* pool, int owner, int self, uint32_t limit) {
  _Atomic uint32_t* next = &pool->shares[owner].next;
  uint32_t claimed = 0;
  for (;;) {
    uint32_t ticket = atomic_load_explicit(next, memory_order_relaxed);
    const uint32_t chunk = ticket - (limit - kChunks);
    if (chunk >= kChunks) return claimed;
    if (!atomic_compare_exchange_weak(next, &ticket, ticket + 1)) continue;
    ++claimed;
    const ts_step* step = &pool->step;
    set_mode(&pool->shares[self], step);
    const int64_t first = part_of(step->phase.items, owner, pool->threads);
    const int64_t size = part_of(step->phase.items, owner + 1, pool->threads) - first;
    const int64_t begin = first + part_of(size, kChunkStarts[chunk], kChunkStarts[kChunks]);
    const int64_t end = first + part_of(size, kChunkStarts[chunk + 1], kChunkStarts[kChunks]);
    if (begin < end) step->phase.function(step->args, step->scratch, pool->locals[self], begin, end);
  }
}

static void work_on_step(ts_pool* pool, int self, uint32_t limit) {
  uint32_t claimed = 0;
  for (int owner = self; owner < pool->threads; ++owner) claimed += drain_share(pool, owner, self, limit);
  for (int owner = 0; owner < self; ++owner) claimed += drain_share(pool, owner, self, limit);
  if (claimed != 0) add_and_wake(&pool->done, claimed);
}

static void* serve(void* argument) {
  share* own = argument;
  ts_pool* pool = own->pool;
  ts_enter_kernel_mode();
  for (uint32_t limit = 0;;) {
    limit = await_change(&pool->limit, limit);
    if (atomic_load(&pool->closing)) return NULL;
    work_on_step(pool, (int)(own - pool->shares), limit);
  }
}

static void share_out(ts_pool* pool, const ts_step* step, void* const* locals) {
  const uint32_t limit = atomic_load_explicit(&pool->limit.value, memory_order_relaxed) + kChunks;
  pool->step = *step;
  pool->locals = locals;
  add_and_wake(&pool->limit, kChunks);
  work_on_step(pool, 0, limit);
  const uint32_t all = limit * (uint32_t)pool->threads;
  uint32_t done = atomic_load_explicit(&pool->done.value, memory_order_acquire);
  while (done != all) done = await_change(&pool->done, done);
}

void ts_pool_run(ts_pool* pool, const ts_step* steps, int64_t count, void* const* locals, int64_t* times) {
  const uint64_t mode = ts_enter_kernel_mode();
  pool->shares[0].keeps_subnormals = false;
  if (times != NULL) times[0] = ts_now_ns();
  for (int64_t position = 0; position < count; ++position) {
    const ts_step* step = &steps[position];
    if (step->phase.items > 1 && pool->threads > 1) {
      share_out(pool, step, locals);
    } else if (step->phase.items > 0) {
      set_mode(&pool->shares[0], step);
      step->phase.function(step->args, step->scratch, locals[0], 0, step->phase.items);
    }
    if (times != NULL) times[position + 1] = ts_now_ns();
  }
  ts_restore_mode(mode);
}

static void close_pool(ts_pool* pool, int started) {
  atomic_store(&pool->closing, true);
  add_and_wake(&pool->limit, kChunks);
  const bool inherited = syscall(SYS_getpid) != pool->process;
  for (int thread = 1; thread < started && !inherited; ++thread) pthread_join(pool->shares[thread].thread, NULL);
  free(pool);
}

ts_pool* ts_pool_create(int threads) {
  const size_t bytes = sizeof(ts_pool) + (size_t)threads * sizeof(share);
  ts_pool* pool = aligned_alloc(kLine, bytes);
  if (pool == NULL) return NULL;
  memset(pool, 0, bytes);
  pool->threads = threads;
  pool->process = syscall(SYS_getpid);

  /* The threads inherit this mask, so the application's signals go to its own threads. */
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGPROF);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  int started = 1;
  for (; started < threads; ++started) {
    share* own = &pool->shares[started];
    own->pool = pool;
    if (pthread_create(&own->thread, NULL, serve, own) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (started == threads) return pool;
  close_pool(pool, started);
  return NULL;
}

void ts_pool_destroy(ts_pool* pool) {
  if (pool != NULL) close_pool(pool, pool->threads);
}
