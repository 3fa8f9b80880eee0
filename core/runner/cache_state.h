// Steps that leave the caches as the rest of a model would, to run before each timed run of a kernel.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "runtime/pool.h"

namespace tilesmith {

class CacheState {
 public:
  // `flushed` leaves every cache. `rewritten` is written again, with the values that it has, by the threads in the
  // order of memory, as the layer before would do it.
  CacheState(const std::vector<ByteView>& flushed, const std::vector<ByteView>& rewritten);

  // They point into this object.
  std::vector<ts_step> steps();

 private:
  std::vector<ByteView> flushed_pieces_;
  std::vector<ByteView> rewritten_;
};

}  // namespace tilesmith
