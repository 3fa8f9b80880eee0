/* Zeroed memory straight from the system, on huge pages where that pays. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ts_pages {
  char* data;
  int64_t bytes; /* at least what was asked for */
  void* mapping;
  int64_t mapping_bytes;
} ts_pages;

/* The pages on either side of the data fault when touched. `data` is null if there is no memory. */
ts_pages ts_map_pages(int64_t bytes);
/* The same for memory of which a run may use only a part. It counts against no limit of the system's until it is
 * touched. A huge page is used up by a touch of one byte, so `is_sparse` memory gets none. */
ts_pages ts_reserve_pages(int64_t bytes, bool is_sparse);
void ts_unmap_pages(ts_pages pages);

#ifdef __cplusplus
}
#endif
