#include "runtime/pages.h"

#include <stddef.h>
#include <sys/mman.h>

enum {
  kLargestPage = 64 << 10, /* some AArch64 systems use this size */
  kHugePage = 2 << 20,
  kLeastForHugePage = 256 << 10,
};

static ts_pages map_pages(int64_t bytes, int flags, bool is_sparse) {
  const ts_pages none = {0};
  const int64_t unit = bytes >= kLeastForHugePage && !is_sparse ? kHugePage : kLargestPage;
  ts_pages pages = {.bytes = bytes > 0 ? (bytes + unit - 1) / unit * unit : unit};
  pages.mapping_bytes = pages.bytes + unit + kLargestPage;
  pages.mapping = mmap(NULL, (size_t)pages.mapping_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (pages.mapping == MAP_FAILED) return none;
  pages.data = (char*)pages.mapping + (unit - (int64_t)((uintptr_t)pages.mapping % (uintptr_t)unit));
  if (mprotect(pages.data, (size_t)pages.bytes, PROT_READ | PROT_WRITE) != 0) {
    ts_unmap_pages(pages);
    return none;
  }
  /* Only advice: without huge pages everything still works. */
  if (unit == kHugePage) madvise(pages.data, (size_t)pages.bytes, MADV_HUGEPAGE);
  if (is_sparse) madvise(pages.data, (size_t)pages.bytes, MADV_NOHUGEPAGE);
  return pages;
}

ts_pages ts_map_pages(int64_t bytes) { return map_pages(bytes, 0, false); }

ts_pages ts_reserve_pages(int64_t bytes, bool is_sparse) { return map_pages(bytes, MAP_NORESERVE, is_sparse); }

void ts_unmap_pages(ts_pages pages) {
  if (pages.mapping != NULL) munmap(pages.mapping, (size_t)pages.mapping_bytes);
}
