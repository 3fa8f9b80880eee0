#include "runtime/index_check.h"

#include <stddef.h>

enum { kPartIndices = 2048 }; /* they fill half of a first-level cache */

/* No instance is created on an x86-64 CPU without AVX2. */
#if defined(__x86_64__)
#define VECTORISED __attribute__((target("avx2")))
#else
#define VECTORISED
#endif

/* Negative if `index` is out of range, also where a difference wraps. */
static uint64_t margin(const ts_checker* checker, int64_t index) {
  return ((uint64_t)index - (uint64_t)checker->low) | ((uint64_t)checker->high - (uint64_t)index);
}

static int64_t index_at(const ts_checker* checker, const void* indices, int64_t position) {
  return checker->check->element_bytes == 4 ? ((const int32_t*)indices)[position] : ((const int64_t*)indices)[position];
}

VECTORISED static bool row_is_allowed(const ts_checker* checker, const void* indices, int64_t first, int64_t count) {
  uint64_t margins = 0;
  if (checker->strides[0] != 1) {
    for (int64_t i = 0; i < count; ++i)
      margins |= margin(checker, index_at(checker, indices, first + i * checker->strides[0]));
  } else if (checker->check->element_bytes == 4) {
    for (int64_t i = first; i < first + count; ++i) margins |= margin(checker, ((const int32_t*)indices)[i]);
  } else {
    for (int64_t i = first; i < first + count; ++i) margins |= margin(checker, ((const int64_t*)indices)[i]);
  }
  return margins >> 63 == 0;
}

static void report_row(const ts_checker* checker, const void* indices, int64_t first, int64_t count) {
  const ts_check* check = checker->check;
  ts_fault* fault = checker->fault;
  const ts_check* earlier = NULL;
  if (!atomic_compare_exchange_strong(&fault->check, &earlier, check) && earlier != check) return;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = index_at(checker, indices, first + i * checker->strides[0]);
    if (index >= checker->low && index <= checker->high) continue;
    int64_t known = atomic_load(&fault->index);
    while (known < index && !atomic_compare_exchange_weak(&fault->index, &known, index)) {
    }
  }
}

static void check_range(const ts_checker* checker, int64_t serial, int64_t last) {
  const ts_check* check = checker->check;
  const void* indices = *checker->indices;
  while (serial < last) {
    int64_t first = 0;
    for (int64_t d = 0, rest = serial; d < check->rank; rest /= checker->shape[d++]) {
      first += rest % checker->shape[d] * checker->strides[d];
    }
    const int64_t in_row = checker->shape[0] - serial % checker->shape[0];
    const int64_t count = in_row < last - serial ? in_row : last - serial;
    if (!row_is_allowed(checker, indices, first, count)) report_row(checker, indices, first, count);
    serial += count;
  }
}

static void work_and_check(void* const* args, void* scratch, void* local, int64_t begin, int64_t end) {
  const ts_checker* checker = scratch;
  const ts_step* work = &checker->work;
  const int64_t count = checker->count;
  const int64_t each = (count + work->phase.items - 1) / work->phase.items;
  const int64_t part = each < kPartIndices ? kPartIndices / each : 1;
  for (int64_t first = begin, last; first < end; first = last) {
    last = first * each >= count || first + part > end ? end : first + part;
    work->phase.function(args, work->scratch, local, first, last);
    check_range(checker, first * each, last * each < count ? last * each : count);
  }
}

void ts_clear_fault(ts_fault* fault) {
  atomic_store_explicit(&fault->check, NULL, memory_order_relaxed);
  atomic_store_explicit(&fault->index, INT64_MIN, memory_order_relaxed);
}

ts_step ts_check_step(ts_checker* checker, ts_step work) {
  checker->work = work;
  work.phase.function = work_and_check;
  work.scratch = checker;
  return work;
}
