/* A bare loop of loads, as a yardstick for the memory's bandwidth. engines.py compiles it for this machine. */
enum { kStreams = 4 };

typedef long line __attribute__((vector_size(64)));

/* Several streams keep more requests in flight than one. */
long read_loop(const line* lines, long count) {
  const long length = count / kStreams;
  line seen = {0};
  for (long at = 0; at < length; ++at) {
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) seen |= lines[stream * length + at];
  }
  long all = 0;
  for (unsigned lane = 0; lane < sizeof(line) / sizeof(long); ++lane) all |= seen[lane];
  return all;
}
