#include "tasks/sized_program.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compute/varying.h"
#include "tasks/control_plan.h"

namespace tilesmith {
namespace {

// The variable that a size is, if it is nothing more.
std::optional<int> lone_variable(const Size& size) {
  const std::vector<SizeVariable> variables = size.variables();
  return variables.size() == 1 && size == Size::of(variables[0]) ? std::optional(variables[0].number) : std::nullopt;
}

Argument argument_at(const Argument& argument, std::span<const int64_t> values) {
  return {argument.buffer, argument.start().at(values)};
}

Call call_at(Call call, std::span<const int64_t> values) {
  call.size_case = 0;
  call.when = 1;
  call.block = call.shift = 0;
  for (Argument& argument : call.arguments) argument = argument_at(argument, values);
  for (IndexCheck& indices : call.checks) {
    indices.indices = argument_at(indices.indices, values);
    if (indices.varying_allowed.empty()) continue;
    const Shape allowed = shape_at(indices.varying_allowed, values);
    indices = {indices.node,
               indices.indices,
               shape_at(indices.varying_shape, values),
               shape_at(indices.varying_strides, values),
               {allowed[0], allowed[1]}};
  }
  return call;
}

Dag dag_at(Dag dag, std::span<const int64_t> values) {
  for (Tensor& tensor : dag.tensors) {
    if (!tensor.varying_shape.empty()) tensor.table = {};  // a trial's values have the task's own sizes
  }
  return fixed_at(std::move(dag), values);
}

// The program has the calls of one run, and still has its formulas.
void size_buffers(Program& program, const ProgramCase* own, std::span<const int64_t> values) {
  std::vector<bool> used(program.buffers.size());
  for (const Call& call : program.calls) {
    for (const Argument& argument : call.arguments) used[argument.buffer.index()] = true;
  }
  std::vector<Dims> shapes;
  for (const Buffer& buffer : program.buffers) {
    const bool is_idle = buffer.kind == Buffer::Kind::Temporary && !used[shapes.size()];
    shapes.push_back(is_idle ? Dims{0} : buffer.dims());
  }
  for (size_t i = 0; own != nullptr && i < program.outputs.size(); ++i) {
    shapes[program.outputs[i].index()] = own->output_shapes[i];
  }
  for (size_t i = 0; own != nullptr && i < program.states.size(); ++i) {
    const ProgramState& state = program.states[i];
    shapes[state.present.index()] =
        state.in_place ? dims_of(program.buffer(state.present).shape) : own->state_shapes[i];
  }
  for (size_t b = 0; b < shapes.size(); ++b) {
    program.buffers[b].shape = shape_at(shapes[b], values);
    for (int64_t& size : program.buffers[b].shape) size = std::max<int64_t>(size, 0);
    program.buffers[b].varying = {};
  }
}

}  // namespace

Result<int> case_at(const Program& program, std::span<const int64_t> values) {
  if (program.variables.empty()) return 0;
  if (values.size() < program.variables.size() || (values.size() > program.variables.size() && !program.control)) {
    return refuse("{} sizes vary, and {} are given", program.variables.size(), values.size());
  }
  for (const SizeVariable& variable : program.variables) {
    const int64_t value = values[variable.number];
    if (value >= variable.low && value <= variable.high) continue;
    return refuse("{}={} is outside its range, {}..{}", variable.name, value, variable.low, variable.high);
  }
  const auto own =
      std::ranges::find_if(program.cases, [&](const ProgramCase& one) { return one.when.at(values) != 0; });
  if (own == program.cases.end()) return refuse("the model does not work at {}", sizes_text(program, values));
  for (const SizeCheck& needed : own->checks) {
    if (needed.holds.at(values) == 0) return refuse("at {}: {}", sizes_text(program, values), needed.text);
  }
  return static_cast<int>(own - program.cases.begin());
}

Result<SizeValues> sizes_of_inputs(const Program& program, const std::vector<Shape>& shapes,
                                   std::span<const int64_t> rest) {
  if (shapes.size() != program.inputs.size()) {
    return refuse("there are {} inputs, and {} are given", program.inputs.size(), shapes.size());
  }
  SizeValues values;
  for (const SizeVariable& variable : program.variables) {
    values.push_back(variable.number < std::ssize(rest) ? rest[variable.number] : variable.low);
  }
  // Backwards, so that the first input has the last word, and a later one takes the blame.
  for (size_t i = shapes.size(); i-- > 0;) {
    const Dims& dims = program.buffer(program.inputs[i]).varying;
    for (size_t d = dims.size() == shapes[i].size() ? dims.size() : 0; d-- > 0;) {
      if (const std::optional<int> variable = lone_variable(dims[d])) values[*variable] = shapes[i][d];
    }
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Buffer& input = program.buffer(program.inputs[i]);
    if (shape_at(input.dims(), values) == shapes[i]) continue;
    return refuse("the input '{}' is {}{}, but its value is {}", input.name, dims_text(input.dims()),
                  input.varying.empty() ? "" : fmt::format(" with {}", sizes_text(program, values)),
                  shape_text(shapes[i]));
  }
  if (const Result<int> found = case_at(program, values); !found) return found.refusal();
  return with_inner_sizes(program, values);
}

SizedProgram program_at(const Program& program, std::span<const int64_t> given) {
  const int number = *case_at(program, given);
  const SizeValues values = with_inner_sizes(program, given);
  SizedProgram sized{program, {}, std::vector(program.tasks.size(), values)};
  Program& run = sized.program;
  run.calls.clear();
  std::vector<int64_t> weights(program.tasks.size());
  for (int64_t c = 0; c < std::ssize(program.calls); ++c) {
    const Call& call = program.calls[c];
    const int64_t times = call.size_case == number ? times_called(program, call, values) : 0;
    if (times == 0) continue;
    if (weights[call.task.index()] == 0) sized.task_sizes[call.task.index()] = sizes_for_task(program, call, values);
    weights[call.task.index()] += times;
    run.calls.push_back(call_at(call, values));
    sized.calls.push_back(c);
  }
  if (program.variables.empty() && !program.control) return sized;

  for (size_t t = 0; t < weights.size(); ++t) {
    Task& task = run.tasks[t];
    task.weight = weights[t];
    task.dag = task.weight > 0 ? dag_at(std::move(task.dag), sized.task_sizes[t])
                               : fixed_at(task.dag, own_sizes(program, task.dag));
    task.share = 1;
  }
  size_buffers(run, program.cases.empty() ? nullptr : &program.cases[number], values);
  run.control = nullptr;
  run.variables = {};
  run.cases = {};
  run.typical = {};
  return sized;
}

SizeValues own_sizes(const Program& program, const Dag& dag) {
  SizeValues values(program.variables.size() + (program.control ? program.control->inner_count : 0));
  for (const SizeVariable& variable : size_variables(dag)) values.at(variable.number) = variable.typical;
  return values;
}

SizeValues usual_sizes(const Program& program) {
  return program.typical.empty() ? SizeValues() : program.typical[(program.typical.size() - 1) / 2];
}

std::string sizes_text(const Program& program, std::span<const int64_t> values) {
  std::vector<std::string> parts;
  for (const SizeVariable& variable : program.variables) {
    parts.push_back(fmt::format("{}={}", variable.name, values[variable.number]));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace tilesmith
