#include "base/random_tensor.h"

#include <random>
#include <type_traits>
#include <vector>

#include "base/conversion.h"

namespace tilesmith {

TensorData random_tensor(DType dtype, const Shape& shape, uint64_t seed) {
  if (is_storage_float(dtype)) return converted_floats(random_tensor(computed_in(dtype), shape, seed), dtype);
  std::mt19937_64 random(seed);
  return with_element_type(dtype, [&]<typename T>(T) {
    std::vector<T> values(element_count(shape));
    for (T& value : values) {
      if constexpr (std::is_floating_point_v<T>) {
        value = static_cast<float>(random() >> 40) * 0x1p-23F - 1;
      } else if (is_storage(dtype)) {
        value = static_cast<T>(static_cast<T>(random()) >> 4);
      } else {
        value = static_cast<T>(sizeof(T) == 1 && dtype != DType::Bool ? random() : random() & 1);
      }
    }
    return TensorData::of(dtype, shape, values);
  });
}

}  // namespace tilesmith
