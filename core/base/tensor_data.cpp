#include "base/tensor_data.h"

#include "base/conversion.h"
#include "base/error.h"

namespace tilesmith {

TensorData::TensorData(DType dtype, Shape shape, Bytes bytes) {
  const auto owner = std::make_shared<const Bytes>(std::move(bytes));
  *this = TensorData(dtype, std::move(shape), *owner, owner);
}

TensorData::TensorData(DType dtype, Shape shape, ByteView bytes, std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {
  check(size() == element_count(shape_) && size() * byte_size(dtype) == std::ssize(bytes),
        "a tensor's bytes match its shape");
}

double TensorData::real_at(int64_t position) const {
  check(position >= 0 && position < size(), "the element exists");
  if (is_storage_float(dtype_)) {
    return from_storage_bits(dtype_,
                             byte_size(dtype_) == 1 ? values<uint8_t>()[position] : values<uint16_t>()[position]);
  }
  return with_element_type(dtype_, [&]<typename T>(T) { return static_cast<double>(values<T>()[position]); });
}

int64_t TensorData::integer_at(int64_t position) const {
  check(position >= 0 && position < size(), "the element exists");
  if (is_storage_float(dtype_)) return static_cast<int64_t>(real_at(position));
  return with_element_type(dtype_, [&]<typename T>(T) { return static_cast<int64_t>(values<T>()[position]); });
}

bool TensorData::operator==(const TensorData& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ && as_text(bytes_) == as_text(other.bytes_);
}

}  // namespace tilesmith
