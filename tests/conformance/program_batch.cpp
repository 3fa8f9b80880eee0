#include "conformance/program_batch.h"

namespace tilesmith::testing {

void ProgramBatch::add(const Program& part, const std::vector<TensorData>& inputs) {
  const auto moved = [first = program_.buffers.size()](BufferId id) { return BufferId(first + id.index()); };
  program_.buffers.insert(program_.buffers.end(), part.buffers.begin(), part.buffers.end());
  for (const BufferId id : part.inputs) program_.inputs.push_back(moved(id));
  for (const BufferId id : part.outputs) program_.outputs.push_back(moved(id));
  for (Call call : part.calls) {
    const Task& task = part.task(call.task);
    const auto [entry, is_new] = tasks_.try_emplace(task.key, program_.tasks.size());
    if (is_new) program_.tasks.push_back(task);
    call.task = entry->second;
    for (Argument& argument : call.arguments) argument.buffer = moved(argument.buffer);
    for (IndexCheck& index_check : call.checks) index_check.indices.buffer = moved(index_check.indices.buffer);
    program_.calls.push_back(std::move(call));
  }
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  output_counts_.push_back(std::ssize(part.outputs));
}

std::vector<std::vector<TensorData>> ProgramBatch::split(const std::vector<TensorData>& outputs) const {
  check(outputs.size() == program_.outputs.size(), "there is a value for each output");
  std::vector<std::vector<TensorData>> parts;
  auto next = outputs.begin();
  for (const int64_t count : output_counts_) {
    parts.emplace_back(next, next + count);
    next += count;
  }
  return parts;
}

}  // namespace tilesmith::testing
