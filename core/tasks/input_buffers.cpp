#include "tasks/input_buffers.h"

#include <algorithm>

#include "base/conversion.h"

namespace tilesmith {
namespace {

void carry_input(Program& program, BufferId input, const TensorData& value) {
  for (const Call& call : program.calls) {
    Dag& dag = program.tasks[call.task.index()].dag;
    const std::vector<TensorId> arguments = dag.arguments();
    for (size_t position = 0; position < arguments.size(); ++position) {
      Tensor& tensor = dag.tensors[arguments[position].index()];
      if (call.arguments[position].buffer != input || tensor.table.size() > 0) continue;
      const ByteView span =
          value.bytes().subspan(call.arguments[position].offset * byte_size(tensor.dtype), tensor.span_bytes());
      tensor.table = {tensor.dtype, {element_span(tensor.shape, tensor.strides)}, to_bytes(span)};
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
    carry_input(program, input, value);
  }
}

void require_fit(const Program& program, const Buffer& input, const TensorData& value) {
  if (value.dtype() == input.dtype && value.shape() == input.shape) return;
  fail("{}: the input '{}' is {} {}, but its value is {} {}", program.name, input.name, to_string(input.dtype),
       shape_text(input.shape), to_string(value.dtype()), shape_text(value.shape()));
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
