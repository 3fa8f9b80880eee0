#include "runtime/routines.h"

#include <stdbool.h>
#include <string.h>

/* Whether a box stays must not depend on the target. */
#pragma clang fp contract(off)

/* No instance is created on an x86-64 CPU without AVX2. */
#if defined(__x86_64__)
#define VECTORISED __attribute__((target("avx2")))
#else
#define VECTORISED
#endif

enum { kBoxesAtOnce = 64 };

static void non_zero(void* const* tensors, const int64_t* sizes) {
  const uint8_t* flags = tensors[0];
  int64_t* positions = tensors[2];
  int64_t count = 0;
  for (int64_t position = 0; position < sizes[0]; ++position) {
    if (count < sizes[1]) positions[count] = position;
    count += flags[position] != 0;
  }
  *(int64_t*)tensors[1] = count;
}

/* Heaps keep their greatest item first. With no `rows`, an item is its own key. */
typedef struct ordering {
  const int64_t* rows;
  int64_t width;
} ordering;

static int compare_rows(const ordering* order, int64_t a, int64_t b) {
  for (int64_t column = 0; column < order->width; ++column) {
    const int64_t x = order->rows[a * order->width + column], y = order->rows[b * order->width + column];
    if (x != y) return x < y ? -1 : 1;
  }
  return 0;
}

static inline bool is_before(const ordering* order, int64_t a, int64_t b) {
  const int sign = order != NULL ? compare_rows(order, a, b) : 0;
  return sign != 0 ? sign < 0 : a < b;
}

static inline void sift_down(const ordering* order, int64_t* heap, int64_t size, int64_t slot) {
  const int64_t item = heap[slot];
  for (int64_t child; (child = 2 * slot + 1) < size; slot = child) {
    child += child + 1 < size && is_before(order, heap[child], heap[child + 1]);
    if (!is_before(order, item, heap[child])) break;
    heap[slot] = heap[child];
  }
  heap[slot] = item;
}

static inline void make_heap(const ordering* order, int64_t* heap, int64_t size) {
  for (int64_t slot = size / 2; slot-- > 0;) sift_down(order, heap, size, slot);
}

/* Leaves it just after the smaller heap. */
static inline int64_t take_greatest(const ordering* order, int64_t* heap, int64_t size) {
  const int64_t greatest = heap[0];
  heap[0] = heap[size - 1];
  sift_down(order, heap, size - 1, 0);
  return heap[size - 1] = greatest;
}

static void unique(void* const* tensors, const int64_t* sizes) {
  const ordering order = {tensors[0], sizes[1]};
  int64_t *firsts = tensors[2], *places = tensors[3], *counts = tensors[4], *sorted = tensors[5];
  const int64_t rows = sizes[0];
  for (int64_t row = 0; row < rows; ++row) sorted[row] = row;
  make_heap(&order, sorted, rows);
  for (int64_t size = rows; size > 1; --size) take_greatest(&order, sorted, size);
  /* At first `places` has the earliest row that equals each. Either order below meets that one before the others. */
  for (int64_t rank = 0, first = 0; rank < rows; ++rank) {
    if (rank == 0 || compare_rows(&order, first, sorted[rank]) != 0) first = sorted[rank];
    places[sorted[rank]] = first;
  }
  int64_t count = 0;
  for (int64_t step = 0; step < rows; ++step) {
    const int64_t row = sizes[2] != 0 ? sorted[step] : step;
    if (places[row] == row) {
      firsts[count] = row;
      counts[count] = 0;
      places[row] = count++;
    } else {
      places[row] = places[places[row]];
    }
    ++counts[places[row]];
  }
  *(int64_t*)tensors[1] = count;
}

typedef struct box {
  float low[2];
  float high[2];
  float area;
} box;

/* The boxes that stay, a row for each field. */
typedef struct kept_boxes {
  float* low[2];
  float* high[2];
  float* area;
  int64_t count;
} kept_boxes;

static inline float least(float a, float b) { return b < a ? b : a; }
static inline float greatest(float a, float b) { return a < b ? b : a; }

/* From a centre and two lengths, or from any two opposite corners. */
static box box_of(const float* given, bool centred) {
  box own;
  for (int d = 0; d < 2; ++d) {
    own.low[d] = centred ? given[d] - given[d + 2] / 2 : least(given[d], given[d + 2]);
    own.high[d] = centred ? given[d] + given[d + 2] / 2 : greatest(given[d], given[d + 2]);
  }
  own.area = centred ? given[2] * given[3] : (own.high[0] - own.low[0]) * (own.high[1] - own.low[1]);
  return own;
}

VECTORISED static bool overlaps_any(const kept_boxes* kept, box own, float most_overlap) {
  for (int64_t first = 0; first < kept->count; first += kBoxesAtOnce) {
    const int64_t end = first + kBoxesAtOnce < kept->count ? first + kBoxesAtOnce : kept->count;
    int found = 0;
    for (int64_t k = first; k < end; ++k) {
      const float height = least(own.high[0], kept->high[0][k]) - greatest(own.low[0], kept->low[0][k]);
      const float width = least(own.high[1], kept->high[1][k]) - greatest(own.low[1], kept->low[1][k]);
      const float shared = height * width;
      found |= (height > 0) & (width > 0) & (shared / (own.area + kept->area[k] - shared) > most_overlap);
    }
    if (found != 0) return true;
  }
  return false;
}

/* A number that is greater for a better score, and of equals for the earlier box. */
static int64_t rank_of(float score, int64_t position) {
  const float plain = score + 0.0F; /* the two zeros are one */
  int32_t bits;
  memcpy(&bits, &plain, sizeof bits);
  const int64_t ordered = bits < 0 ? -(int64_t)(bits & INT32_MAX) : bits;
  return ordered * (INT64_C(1) << 32) + (int64_t)(UINT32_MAX - (uint32_t)position);
}

static void suppress(void* const* tensors, const int64_t* sizes) {
  const int64_t classes = sizes[1], boxes = sizes[2], room = sizes[3], most = *(const int64_t*)tensors[2];
  const float most_overlap = *(const float*)tensors[3], least_score = *(const float*)tensors[4];
  int64_t *triples = tensors[6], *heap = tensors[7];
  float* fields = (float*)(heap + boxes);
  kept_boxes kept = {{fields, fields + boxes}, {fields + 2 * boxes, fields + 3 * boxes}, fields + 4 * boxes, 0};
  int64_t count = most_overlap >= 0 && most_overlap <= 1 ? 0 : -1;
  for (int64_t row = 0; row < sizes[0] * classes && count >= 0 && count <= room; ++row) {
    const float* scores = (const float*)tensors[1] + row * boxes;
    int64_t size = 0;
    for (int64_t position = 0; position < boxes; ++position) {
      const float score = scores[position];
      if (sizes[5] != 0 ? score > least_score : !__builtin_isnan(score)) heap[size++] = rank_of(score, position);
    }
    make_heap(NULL, heap, size);
    for (kept.count = 0; size > 0 && kept.count < most && count <= room; --size) {
      const int64_t position = UINT32_MAX - (uint32_t)take_greatest(NULL, heap, size);
      const box own = box_of((const float*)tensors[0] + 4 * (row / classes * boxes + position), sizes[4] != 0);
      if (overlaps_any(&kept, own, most_overlap)) continue;
      for (int d = 0; d < 2; ++d) kept.low[d][kept.count] = own.low[d], kept.high[d][kept.count] = own.high[d];
      kept.area[kept.count++] = own.area;
      const int64_t triple[3] = {row / classes, row % classes, position};
      if (count < room) memcpy(triples + 3 * count, triple, sizeof triple);
      ++count;
    }
  }
  *(int64_t*)tensors[5] = count;
}

/* SplitMix64's output function. */
static uint64_t mixed(uint64_t x) {
  x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
  return x ^ (x >> 31);
}

static void draw(void* const* tensors, const int64_t* sizes, ts_random* random) {
  const uint64_t stream = mixed(mixed(random->seed + 1) + (uint64_t)sizes[0]);
  *(uint64_t*)tensors[0] = mixed(stream + ++random->draws * UINT64_C(0x9e3779b97f4a7c15));
}

void ts_run_routine(ts_routine routine, void* const* tensors, const int64_t* sizes, ts_random* random) {
  switch (routine) {
    case TS_NON_ZERO: non_zero(tensors, sizes); break;
    case TS_UNIQUE: unique(tensors, sizes); break;
    case TS_SUPPRESS: suppress(tensors, sizes); break;
    case TS_DRAW: draw(tensors, sizes, random); break;
  }
}
