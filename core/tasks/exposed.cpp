#include "tasks/exposed.h"

#include <cstring>

namespace tilesmith {

std::map<std::string, TensorData> ExposedProgram::values_in(const std::vector<TensorData>& outputs) const {
  std::map<std::string, TensorData> result;
  for (const ExposedValue& value : values) {
    const TensorData& whole = outputs.at(value.output);
    const int64_t each = byte_size(whole.dtype());
    const int64_t count = element_count(value.shape);
    Bytes bytes(count * each);
    for (int64_t i = 0; i < count; ++i) {
      int64_t position = value.offset;
      for (int64_t rest = i, d = std::ssize(value.shape) - 1; rest > 0; rest /= value.shape[d--]) {
        position += rest % value.shape[d] * value.strides[d];
      }
      std::memcpy(&bytes[i * each], &whole.bytes()[position * each], each);
    }
    result.emplace(value.name, TensorData(whole.dtype(), value.shape, std::move(bytes)));
  }
  return result;
}

}  // namespace tilesmith
