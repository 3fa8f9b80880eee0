/* A bare loop of independent multiply-adds, as a yardstick for matmul. engines.py compiles it for this machine. */
#if defined(__AVX512F__)
enum { kLanes = 16, kChains = 16 };
#elif defined(__x86_64__)
enum { kLanes = 8, kChains = 12 };
#else
enum { kLanes = 4, kChains = 24 };
#endif

typedef float vector __attribute__((vector_size(kLanes * sizeof(float))));

static volatile float seed = 0.5F;

/* Returns how many operations it did. */
double fma_loop(long rounds) {
  const vector factor = (vector){0} + seed, term = factor + seed;
  vector sums[kChains];
#pragma GCC unroll 24
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = factor * (float)chain;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = sums[chain] * factor + term;
  }
  vector total = {0};
#pragma GCC unroll 24
  for (int chain = 0; chain < kChains; ++chain) total += sums[chain];
  volatile vector kept = total;
  (void)kept;
  return 2.0 * kLanes * kChains * (double)rounds;
}
