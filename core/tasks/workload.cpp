#include "tasks/workload.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/conversion.h"
#include "base/random_tensor.h"
#include "compute/dag_json.h"
#include "compute/subnormals.h"
#include "tasks/input_buffers.h"

namespace tilesmith {
namespace {

Tensor& readable_argument(Workload& workload, const std::string& name) {
  std::vector<std::string> names;
  for (Tensor& tensor : workload.dag.tensors) {
    if (tensor.role != Role::Input && tensor.role != Role::Constant) continue;
    if (tensor.name == name) return tensor;
    names.push_back(tensor.name);
  }
  throw UserError(fmt::format("{} has no input '{}'; it has {}", workload.name, name, fmt::join(names, ", ")),
                  UserError::Kind::Usage);
}

Shape shape_in_memory(const Tensor& tensor) {
  if (tensor.strides == row_major_strides(tensor.shape)) return tensor.shape;
  const int64_t span = element_span(tensor.shape, tensor.strides);
  if (span != element_count(tensor.shape)) return {span};
  Shape shape;
  for (const int dimension : memory_order(tensor.strides)) shape.push_back(tensor.shape[dimension]);
  return shape;
}

BufferId add_buffer(Program& program, const Workload& workload, const Tensor& tensor, const std::string& prefix) {
  const BufferId id(program.buffers.size());
  Buffer buffer{prefix + tensor.name, Buffer::Kind::Constant, tensor.dtype, shape_in_memory(tensor)};
  if (tensor.role == Role::Input) {
    buffer.kind = Buffer::Kind::Input;
    program.inputs.push_back(id);
  } else if (tensor.role == Role::Output) {
    buffer.kind = Buffer::Kind::Output;
    program.outputs.push_back(id);
  } else if (const auto given = workload.values.find(tensor.name); given != workload.values.end()) {
    buffer.value = [value = given->second] { return value; };
  } else {
    buffer.value = [dtype = buffer.dtype, shape = buffer.shape, id] { return random_tensor(dtype, shape, id.value); };
  }
  program.buffers.push_back(std::move(buffer));
  return id;
}

void require_valid(const Workload& workload) {
  for (const Tensor& tensor : workload.dag.tensors) {
    if (element_count(tensor.shape) > kMaxWorkloadElements) {
      fail("{}: {} would have {} elements, and the limit is {}", workload.name, tensor.name, shape_text(tensor.shape),
           kMaxWorkloadElements);
    }
  }
  if (const auto refusal = verify(workload.dag)) fail("{}: {}", workload.name, refusal->reason);
}

TaskId add_task(Program& program, const Workload& workload) {
  const std::string key = structural_key(workload.dag);
  auto task = std::ranges::find(program.tasks, key, &Task::key);
  if (task == program.tasks.end()) task = program.tasks.insert(task, {key, workload.name, workload.dag, workload.ops});
  const double runs = task->runs() + static_cast<double>(workload.weight) * workload.share;
  task->weight += workload.weight;
  task->share = runs / static_cast<double>(task->weight);
  return TaskId(task - program.tasks.begin());
}

}  // namespace

void mark_constant(Workload& workload, const std::string& argument) {
  readable_argument(workload, argument).role = Role::Constant;
}

void set_constant(Workload& workload, const std::string& argument, TensorData value) {
  Tensor& tensor = readable_argument(workload, argument);
  const Shape shape = shape_in_memory(tensor);
  value = fitted(value, tensor.dtype);
  if (value.dtype() != tensor.dtype || value.shape() != shape) {
    fail("{}: {} is {} {}, but its value is {} {}", workload.name, argument, to_string(tensor.dtype), shape_text(shape),
         to_string(value.dtype()), shape_text(value.shape()));
  }
  tensor.role = Role::Constant;
  // Indices and masks decide what a kernel reads, so its trials need the real ones. Weights may be random.
  if (!is_float(tensor.dtype) && value.size() <= kMaxBufferElements) tensor.table = value;
  workload.values.insert_or_assign(argument, std::move(value));
}

Program workload_program(const std::string& name, const std::vector<Workload>& workloads) {
  Program program{.name = name};
  for (size_t position = 0; position < workloads.size(); ++position) {
    const Workload& workload = workloads[position];
    require_valid(workload);
    const std::string prefix = workloads.size() > 1 ? fmt::format("task{}.", position) : "";
    Call call{.task = add_task(program, workload), .keeps_subnormals = keeps_subnormals(workload.dag)};
    for (const TensorId argument : workload.dag.arguments()) {
      call.arguments.push_back({add_buffer(program, workload, workload.dag.tensor(argument), prefix)});
    }
    program.calls.insert(program.calls.end(), workload.weight, call);
  }
  return program;
}

}  // namespace tilesmith
