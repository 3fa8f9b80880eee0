#include "onnx/sparse_tensor.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "base/error.h"
#include "graph/builder.h"

namespace tilesmith {
namespace {

// The row-major position of each value. The file gives either that, or a row of coordinates.
std::vector<int64_t> positions_of(const onnx::SparseTensorProto& proto, const TensorSource& source, const Shape& shape,
                                  int64_t count) {
  if (count == 0) return {};
  const std::string& name = proto.values().name();
  const StoredTensor stored = stored_tensor(proto.indices(), source);
  const Shape extents = stored.shape.size() == 1 ? Shape{element_count(shape)} : shape;
  const bool fits = stored.shape == Shape{count} || stored.shape == Shape{count, std::ssize(shape)};
  if (!stored.read || !is_signed_integer(*stored.type.dtype) || !fits) {
    fail("the sparse tensor '{}' has {} values, but indices of {} {}", name, count, stored.type.name,
         shape_text(stored.shape));
  }
  const TensorData indices = stored.read();
  std::vector<int64_t> positions(count);
  int64_t next = 0;
  for (int64_t& position : positions) {
    for (const int64_t extent : extents) {
      const int64_t index = indices.integer_at(next++);
      if (index < 0 || index >= extent)
        fail("the sparse tensor '{}' has the index {}, outside {}", name, index, extent);
      position = position * extent + index;
    }
  }
  std::vector<int64_t> sorted = positions;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) fail("the sparse tensor '{}' has an index twice", name);
  return positions;
}

}  // namespace

StoredTensor stored_sparse_tensor(const onnx::SparseTensorProto& proto, const TensorSource& source) {
  const StoredTensor values = stored_tensor(proto.values(), source);
  StoredTensor tensor{values.type, Shape(proto.dims().begin(), proto.dims().end())};
  if (!values.read) return tensor;
  const DType dtype = *values.type.dtype;
  const int64_t each = byte_size(dtype);
  if (element_count(tensor.shape) > kMaxTensorBytes / each) {
    fail("a sparse tensor of shape {} is over the limit of {} GiB", shape_text(tensor.shape), kMaxTensorBytes >> 30);
  }
  const auto positions = std::make_shared<const std::vector<int64_t>>(
      positions_of(proto, source, tensor.shape, element_count(values.shape)));
  tensor.read = [=, read = values.read, shape = tensor.shape] {
    const TensorData stored = read();
    Bytes bytes(element_count(shape) * each);
    for (int64_t i = 0; i < std::ssize(*positions); ++i) {
      std::memcpy(&bytes[(*positions)[i] * each], &stored.bytes()[i * each], each);
    }
    return TensorData(dtype, shape, std::move(bytes));
  };
  return tensor;
}

}  // namespace tilesmith
