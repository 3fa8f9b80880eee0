#include "tasks/input_buffers.h"

#include <algorithm>

#include "base/conversion.h"

namespace tilesmith {
namespace {

// The elements that a task's tensor spans. Where sizes vary it may have more than the value, which then repeats.
TensorData spanned(const TensorData& value, int64_t offset, const Tensor& tensor) {
  const ByteView source = value.bytes();
  Bytes bytes(tensor.span_bytes());
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = source[(offset * byte_size(tensor.dtype) + i) % source.size()];
  return {tensor.dtype, {element_span(tensor.shape, tensor.strides)}, std::move(bytes)};
}

bool may_be(const Dims& dims, const Shape& shape) {
  return std::ranges::equal(dims, shape,
                            [](const Size& size, int64_t n) { return n >= size.low() && n <= size.high(); });
}

void carry_input(Program& program, BufferId input, const TensorData& value) {
  for (const Call& call : program.calls) {
    Dag& dag = program.tasks[call.task.index()].dag;
    const std::vector<TensorId> arguments = dag.arguments();
    for (size_t position = 0; position < arguments.size(); ++position) {
      Tensor& tensor = dag.tensors[arguments[position].index()];
      if (call.arguments[position].buffer != input || tensor.table.size() > 0) continue;
      if (element_span(tensor.shape, tensor.strides) > kMaxBufferElements) continue;
      tensor.table = spanned(value, call.arguments[position].offset, tensor);
    }
  }
}

}  // namespace

void carry_inputs(Program& program, const std::map<std::string, TensorData>& values) {
  for (const BufferId input : program.inputs) {
    const Buffer& buffer = program.buffer(input);
    const auto given = values.find(buffer.name);
    if (given == values.end()) continue;
    const TensorData value = fitted(given->second, buffer.dtype);
    require_fit(program, buffer, value);
    if (value.size() > kMaxBufferElements) {
      fail("{}: the value of '{}' would be stored with its tasks, so it may have at most {} elements", program.name,
           buffer.name, kMaxBufferElements);
    }
    if (value.size() > 0) carry_input(program, input, value);
  }
}

void require_fit(const Program& program, const Buffer& input, const TensorData& value) {
  if (value.dtype() == input.dtype && may_be(input.dims(), value.shape())) return;
  fail("{}: the input '{}' is {} {}, but its value is {} {}", program.name, input.name, to_string(input.dtype),
       dims_text(input.dims()), to_string(value.dtype()), shape_text(value.shape()));
}

bool has_buffers(const Dag& dag) {
  return std::ranges::any_of(dag.tensors,
                             [](const Tensor& tensor) { return tensor.is_argument() && tensor.table.size() > 0; });
}

Dag without_buffers(Dag dag) {
  for (Tensor& tensor : dag.tensors) {
    if (tensor.is_argument()) tensor.table = {};
  }
  return dag;
}

}  // namespace tilesmith
