#include "deploy/build.h"

#include <algorithm>
#include <set>

#include "base/cancel.h"
#include "base/hash.h"
#include "codegen/wrapper.h"
#include "deploy/kernels.h"
#include "deploy/model_plan.h"
#include "deploy/size_survey.h"
#include "runner/worker.h"
#include "tasks/control_plan.h"
#include "tasks/sized_program.h"

namespace tilesmith {
namespace {

// Of a buffer, in a run of this case.
int64_t room_of(const Program& program, const ProgramCase& part, BufferId id, const SizeValues& sizes) {
  for (size_t output = 0; output < program.outputs.size(); ++output) {
    if (program.outputs[output] == id) return element_count(shape_at(part.output_shapes.at(output), sizes));
  }
  for (size_t number = 0; number < program.states.size(); ++number) {
    const ProgramState& state = program.states[number];
    if (state.in_place && (id == state.past || id == state.present)) {
      return element_count(program.buffer(state.present).shape);
    }
    if (id == state.present) return element_count(shape_at(part.state_shapes.at(number), sizes));
  }
  return element_count(shape_at(program.buffer(id).dims(), sizes));
}

// Nothing checks an access once the model runs, so a call that does not fit its buffers must stop here.
void check_call(const Program& program, const ProgramCase& part, const Call& call, const SizeValues& sizes) {
  const auto fits = [&](const Argument& argument, const Dims& shape, const Dims& strides, const SizeValues& values) {
    if (count_of(shape).at(values) <= 0 && program.control) return true;
    const int64_t start = argument.start().at(sizes),
                  span = element_span(shape_at(shape, values), shape_at(strides, values));
    return start >= 0 && start + span <= room_of(program, part, argument.buffer, sizes);
  };
  const SizeValues own = sizes_for_task(program, call, sizes);
  const Dag& dag = program.task(call.task).dag;
  const std::vector<TensorId> tensors = dag.arguments();
  check(call.arguments.size() == tensors.size(), "a call has its task's arguments");
  for (size_t position = 0; position < tensors.size(); ++position) {
    const Tensor& tensor = dag.tensor(tensors[position]);
    const Buffer& buffer = program.buffer(call.arguments[position].buffer);
    check(tensor.dtype == buffer.dtype && fits(call.arguments[position], tensor.dims(), tensor.steps(), own),
          "an argument fits its buffer");
    check(tensor.role != Role::Constant || buffer.kind == Buffer::Kind::Constant, "a constant has a value");
  }
  for (const IndexCheck& indices : call.checks) {
    const DType dtype = program.buffer(indices.indices.buffer).dtype;
    const CheckedView view = view_of(indices);
    check((dtype == DType::Int32 || dtype == DType::Int64) && fits(indices.indices, view.shape, view.strides, sizes) &&
              view.shape.size() <= TS_MOST_DIMENSIONS,
          "checked indices fit their buffer");
  }
}

void check_calls(const Program& program) {
  const std::vector<ProgramCase> cases = cases_of(program);
  for (const SizeValues& sizes : telling_sizes(program)) {
    for (const Call& call : program.calls) {
      const ProgramCase& part = cases.at(call.size_case);
      if (part.when.at(sizes) != 0 && times_called(program, call, sizes) > 0) check_call(program, part, call, sizes);
    }
  }
}

uint64_t checksum_seed(const ModelPlan& plan) {
  std::string identity(as_text(std::as_bytes(std::span(plan.places))));
  for (const std::string& symbol : plan.kernel_symbols) identity += symbol;
  return std::stoull(digest(identity).substr(0, 16), nullptr, 16);
}

message::ModelLibraries link_in_builder(const message::LinkModel& request, const std::stop_token& stop) {
  constexpr double kDeadlineSeconds = 300;
  try {
    return Worker({.program = kBuilderProgram}).call(request, kDeadlineSeconds, stop);
  } catch (const WorkerFault& fault) {
    fail("cannot link lib{}.so: {}", request.prefix, fault.what());
  }
}

}  // namespace

BuiltLibrary build_library(const Program& program, const std::vector<Steps>& schedules, const std::string& prefix,
                           const std::filesystem::path& weights_file, const BuildOptions& options) {
  check_calls(program);
  const Target& target = options.target;
  const std::vector<ModelKernel> kernels = build_kernels(program, schedules, options);
  BuiltLibrary library{.prefix = prefix,
                       .cached_kernels = static_cast<int>(std::ranges::count(kernels, true, &ModelKernel::cached)),
                       .live_bytes = std::vector<int64_t>(program.calls.size())};
  std::vector<std::vector<size_t>> overwritable;
  for (const ModelKernel& kernel : kernels) {
    library.scratch_bytes.push_back(kernel.loops.run.scratch_bytes);
    overwritable.push_back(kernel.loops.overwritable);
  }
  std::vector<CaseMemory> memories;
  for (int part = 0; part < std::max<int>(1, static_cast<int>(program.cases.size())); ++part) {
    const CaseMemory& memory = memories.emplace_back(program, part, library.scratch_bytes, overwritable);
    library.peak_live_bytes = std::max(library.peak_live_bytes, memory.at_bound().peak_live_bytes);
    for (int64_t call = 0; call < std::ssize(memory.calls()); ++call) {
      library.live_bytes[memory.calls()[call]] = memory.at_bound().live_bytes[call];
    }
  }
  PackedWeights weights(program, kernels, weights_file, options);
  ModelPlan plan = plan_model(program, kernels, memories, weights);
  plan.totals.isa = static_cast<int64_t>(target.isa);
  plan.totals.threads = target.threads;
  plan.totals.checksum_seed = checksum_seed(plan);
  plan.totals.checksum = weights.finish(plan.totals.checksum_seed);
  library.weights_bytes = plan.totals.weights_bytes;
  library.workspace_bytes = plan.totals.workspace_bytes;
  library.state_bytes = plan.totals.state_bytes;

  throw_if_stopped(options.stop);
  const Wrapper wrapper = compile_wrapper(plan, prefix, target);
  std::vector<Bytes> objects{wrapper.object};
  std::set<std::string> symbols;
  for (const ModelKernel& kernel : kernels) {
    library.local_bytes = std::max(library.local_bytes, kernel.loops.run.local_bytes);
    if (symbols.insert(kernel.symbol).second) objects.push_back(kernel.object);
  }
  message::ModelLibraries linked =
      link_in_builder({std::move(objects), wrapper.functions, prefix, target}, options.stop);
  library.shared_library = std::move(linked.shared);
  library.static_library = std::move(linked.archive);
  return library;
}

BuiltLibrary library_at(BuiltLibrary library, const Program& program, const SizeValues& given) {
  if (program.variables.empty() && !program.control) return library;
  const SizeValues sizes = with_inner_sizes(program, given);
  const Result<int> part = case_at(program, sizes);
  if (!part) fail("{}", part.reason());
  const CaseMemory memory(program, *part, library.scratch_bytes);
  const WorkspacePlan plan = memory.at(sizes);
  library.workspace_bytes = plan.bytes;
  library.peak_live_bytes = plan.peak_live_bytes;
  library.live_bytes.clear();
  for (size_t call = 0; call < memory.calls().size(); ++call) {
    if (times_called(program, program.calls[memory.calls()[call]], sizes) > 0)
      library.live_bytes.push_back(plan.live_bytes[call]);
  }
  return library;
}

}  // namespace tilesmith
