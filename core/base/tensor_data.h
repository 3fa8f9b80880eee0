// The contents of a dense, row-major tensor.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"
#include "base/shape.h"

namespace tilesmith {

// Immutable, so copies share their bytes and may cross threads.
class TensorData {
 public:
  TensorData() = default;
  TensorData(DType dtype, Shape shape, Bytes bytes);
  // Borrows `bytes`, which `owner` keeps alive. They are aligned for the element type.
  TensorData(DType dtype, Shape shape, ByteView bytes, std::shared_ptr<const void> owner);

  template <typename T>
  static TensorData of(DType dtype, Shape shape, const std::vector<T>& values) {
    return {dtype, std::move(shape), to_bytes(std::as_bytes(std::span(values)))};
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()) / byte_size(dtype_); }
  ByteView bytes() const { return bytes_; }
  TensorData reshaped(Shape shape) const { return {dtype_, std::move(shape), bytes_, owner_}; }

  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  // One element, converted.
  double real_at(int64_t position) const;
  int64_t integer_at(int64_t position) const;

  // Equal types, shapes and bits.
  bool operator==(const TensorData& other) const;

 private:
  DType dtype_ = DType::Float32;
  Shape shape_{0};
  ByteView bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace tilesmith
