#include "runtime/weights.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/exported.h"
#include "runtime/status.h"

/* Returns `if_short` at the end of the file. */
static int read_all(int file, void* into, int64_t bytes, int if_short) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = read(file, (char*)into + done, (size_t)(bytes - done));
    if (count == 0) return if_short;
    if (count < 0 && errno != EINTR) return TS_UNREADABLE_WEIGHTS;
    if (count > 0) done += count;
  }
  return TS_OK;
}

static int read_header(int file) {
  const ts_plan* plan = &ts_export_plan;
  ts_weights_header header;
  const int status = read_all(file, &header, sizeof header, TS_FOREIGN_WEIGHTS);
  if (status != TS_OK) return status;
  const bool is_own = memcmp(header.magic, TS_WEIGHTS_MAGIC, sizeof header.magic) == 0 &&
                      header.bytes == plan->weights_bytes && header.checksum == plan->checksum;
  return is_own ? TS_OK : TS_FOREIGN_WEIGHTS;
}

static int read_content(int file, ts_pages* memory) {
  *memory = ts_map_pages(ts_export_plan.weights_bytes);
  if (memory->data == NULL) return TS_NO_MEMORY;
  return read_all(file, memory->data, ts_export_plan.weights_bytes, TS_DAMAGED_WEIGHTS);
}

static int map_content(int file, ts_pages* memory) {
  const int64_t bytes = ts_export_plan.weights_bytes, whole = bytes + (int64_t)sizeof(ts_weights_header);
  const int64_t length = syscall(SYS_lseek, file, 0L, SEEK_END);
  if (length < whole) return length < 0 ? TS_UNREADABLE_WEIGHTS : TS_DAMAGED_WEIGHTS;
  char* mapping = mmap(NULL, (size_t)whole, PROT_READ, MAP_PRIVATE, file, 0);
  if (mapping == MAP_FAILED) return errno == ENOMEM ? TS_NO_MEMORY : TS_UNREADABLE_WEIGHTS;
  madvise(mapping, (size_t)whole, MADV_HUGEPAGE); /* some file systems can */
  *memory = (ts_pages){mapping + sizeof(ts_weights_header), bytes, mapping, whole};
  return TS_OK;
}

static int load(int file, bool maps, ts_pages* memory) {
  const ts_plan* plan = &ts_export_plan;
  int status = read_header(file);
  if (status == TS_OK) status = maps ? map_content(file, memory) : read_content(file, memory);
  if (status != TS_OK) return status;
  const uint64_t checksum = plan->checksum_seed + ts_checksum_piece(memory->data, 0, plan->weights_bytes);
  return checksum == plan->checksum ? TS_OK : TS_DAMAGED_WEIGHTS;
}

int ts_open_weights(const char* path, bool maps, ts_weights** result) {
  ts_weights* weights = calloc(1, sizeof(ts_weights));
  if (weights == NULL) return TS_NO_MEMORY;
  atomic_init(&weights->users, 1);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const int status = file >= 0 ? load(file, maps, &weights->memory) : TS_UNREADABLE_WEIGHTS;
  if (file >= 0) close(file);
  if (status == TS_OK) {
    *result = weights;
  } else {
    ts_release_weights(weights);
  }
  return status;
}

ts_weights* ts_retain_weights(ts_weights* weights) {
  atomic_fetch_add(&weights->users, 1);
  return weights;
}

void ts_release_weights(ts_weights* weights) {
  if (atomic_fetch_sub(&weights->users, 1) > 1) return;
  ts_unmap_pages(weights->memory);
  free(weights);
}
