#include "measure/measurer.h"

namespace tilesmith {

// Activations pass through the same cache, and so does whatever else the machine runs.
bool weights_are_cold(const Program& program, const Target& target) {
  int64_t bytes = 0;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.kind == Buffer::Kind::Constant) bytes += buffer.bytes();
  }
  return bytes > target.l3_bytes / 2;
}

}  // namespace tilesmith
