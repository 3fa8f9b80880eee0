/* Doubles 64 floats, with the fault that faulty_library() has written into the built file. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/kernel.h"

enum { kCount = 64 };

char ts_fault[32] = "the fault's name goes here";

static int has(const char* fault) { return strcmp(ts_fault, fault) == 0; }

static void eat_memory(void) {
  for (char* volatile block; (block = malloc(1 << 20)) != NULL;) memset(block, 1, 1 << 20);
  abort();
}

static void run(void* const* args, void* scratch, void* local, int64_t begin, int64_t end) {
  volatile float *input = args[0], *output = args[1];
  for (int64_t i = begin; i < end; ++i) {
    if (i != 7 || !has("unwritten")) output[i] = 2 * input[i];
  }
  if (end != kCount) return;
  if (has("wrong")) output[kCount - 1] += 0.01F;
  if (has("reads scratch")) output[kCount - 1] += 0 * *(float*)scratch;
  if (has("overreads")) (void)input[kCount];
  if (has("overruns")) output[kCount] = 0;
  if (has("underruns")) output[-1] = 0;
  if (has("overruns scratch")) ((volatile char*)scratch)[64] = 0;
  if (has("overruns local")) ((volatile char*)local)[64] = 0;
  if (has("writes input")) input[0] = 0;
  if (has("crashes")) raise(SIGILL);
  if (has("exits")) _exit(3);
  if (has("eats memory")) eat_memory();
  if (has("slow")) usleep(2000);
  if (has("prints")) printf("rubbish%d\n", fflush(stdout));
  while (has("hangs")) pause();
}

static const ts_phase kPhase = {run, kCount};
const ts_kernel ts_trial = {.run = {&kPhase, 1, 64, 64}};
