#include "deploy/build.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/cancel.h"
#include "base/hash.h"
#include "codegen/wrapper.h"
#include "deploy/kernels.h"
#include "deploy/weights.h"
#include "deploy/workspace.h"
#include "runner/worker.h"

namespace tilesmith {
namespace {

// Nothing checks an access once the model runs, so a call that does not fit its buffers must stop here.
void check_calls(const Program& program) {
  for (const Call& call : program.calls) {
    const Dag& dag = program.task(call.task).dag;
    const std::vector<TensorId> tensors = dag.arguments();
    check(call.arguments.size() == tensors.size(), "a call has its task's arguments");
    for (size_t position = 0; position < tensors.size(); ++position) {
      const Tensor& tensor = dag.tensor(tensors[position]);
      const Buffer& buffer = program.buffer(call.arguments[position].buffer);
      const int64_t start = call.arguments[position].offset * byte_size(buffer.dtype);
      check(tensor.dtype == buffer.dtype && start >= 0 && start + tensor.span_bytes() <= buffer.bytes(),
            "an argument fits its buffer");
      check(tensor.role != Role::Constant || buffer.kind == Buffer::Kind::Constant, "a constant has a value");
    }
    for (const IndexCheck& indices : call.checks) {
      const Buffer& buffer = program.buffer(indices.indices.buffer);
      check((buffer.dtype == DType::Int32 || buffer.dtype == DType::Int64) && indices.indices.offset >= 0 &&
                indices.indices.offset + element_span(indices.shape, indices.strides) <= element_count(buffer.shape) &&
                indices.shape.size() <= TS_MOST_DIMENSIONS,
            "checked indices fit their buffer");
    }
  }
}

// The offsets are for each buffer, and then for each call's scratch.
WorkspacePlan lay_out_workspace(const Program& program, const std::vector<ModelKernel>& kernels) {
  std::vector<Lifetime> lifetimes(program.buffers.size());
  for (int64_t position = 0; position < std::ssize(program.calls); ++position) {
    const Call& call = program.calls[position];
    std::vector<Argument> touched = call.arguments;
    for (const IndexCheck& indices : call.checks) touched.push_back(indices.indices);
    for (const Argument& argument : touched) {
      const Buffer& buffer = program.buffer(argument.buffer);
      if (buffer.kind != Buffer::Kind::Temporary) continue;
      Lifetime& lifetime = lifetimes[argument.buffer.index()];
      if (lifetime.bytes == 0) lifetime = {buffer.bytes(), position};
      lifetime.last_call = position;
    }
    lifetimes.push_back({kernels[call.task.index()].loops.run.scratch_bytes, position, position});
  }
  return plan_workspace(std::move(lifetimes));
}

// Where each of the caller's tensors and each temporary starts.
std::vector<ts_place> buffer_places(const Program& program, const WorkspacePlan& workspace) {
  std::vector<ts_place> places;
  for (size_t buffer = 0; buffer < program.buffers.size(); ++buffer) {
    places.push_back({TS_WORKSPACE, 0, workspace.offsets[buffer]});
  }
  for (int64_t index = 0; index < std::ssize(program.inputs); ++index) {
    places[program.inputs[index].index()] = {TS_INPUT, index, 0};
  }
  for (int64_t index = 0; index < std::ssize(program.outputs); ++index) {
    places[program.outputs[index].index()] = {TS_OUTPUT, index, 0};
  }
  return places;
}

// The order of a check's work does not matter, so its dimensions become as few and as long as they can.
void plan_check(const IndexCheck& indices, DType dtype, ts_place place, ModelPlan& plan) {
  ts_check& entry = plan.checks.emplace_back(ts_check{.place = std::ssize(plan.places),
                                                      .element_bytes = byte_size(dtype),
                                                      .low = indices.allowed.low,
                                                      .high = indices.allowed.high,
                                                      .text = std::ssize(plan.texts),
                                                      .count = 1,
                                                      .rank = 1,
                                                      .shape = {1},
                                                      .strides = {1}});
  plan.places.push_back(place);
  plan.texts += fmt::format("{} takes indices from {} to {}{}", indices.node, entry.low, entry.high, '\0');
  std::vector<size_t> order(indices.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t d) { return indices.strides[d]; });
  for (const size_t d : order) {
    if (indices.shape[d] == 1 || indices.strides[d] == 0) continue;
    const int64_t last = entry.rank - 1;
    if (entry.count == 1) entry.strides[0] = indices.strides[d];
    if (indices.strides[d] == entry.shape[last] * entry.strides[last]) {
      entry.shape[last] *= indices.shape[d];
    } else {
      entry.shape[entry.rank] = indices.shape[d];
      entry.strides[entry.rank++] = indices.strides[d];
    }
    entry.count *= indices.shape[d];
  }
}

ModelPlan plan_calls(const Program& program, const std::vector<ModelKernel>& kernels, const WorkspacePlan& workspace,
                     WeightsLayout& weights) {
  const std::vector<ts_place> starts = buffer_places(program, workspace);
  const auto place_of = [&](const Argument& argument) {
    const Buffer& buffer = program.buffer(argument.buffer);
    ts_place place = buffer.kind == Buffer::Kind::Constant
                         ? ts_place{TS_WEIGHTS, 0, weights.place_constant(argument.buffer)}
                         : starts[argument.buffer.index()];
    place.offset += argument.offset * byte_size(buffer.dtype);
    return place;
  };
  ModelPlan plan;
  for (const Call& call : program.calls) {
    check(call.checks.empty() || !kernels[call.task.index()].loops.run.phases.empty(), "a check has a phase to run in");
    for (const IndexCheck& indices : call.checks) {
      plan_check(indices, program.buffer(indices.indices.buffer).dtype, place_of(indices.indices), plan);
    }
    const int64_t scratch = workspace.offsets[program.buffers.size() + plan.calls.size()];
    plan.calls.push_back(
        {call.task.value, std::ssize(plan.places), scratch, call.keeps_subnormals, std::ssize(call.checks)});
    for (size_t position = 0; position < call.arguments.size(); ++position) {
      const bool is_used = kernels[call.task.index()].loops.run_uses[position];
      plan.places.push_back(is_used ? place_of(call.arguments[position]) : ts_place{TS_NOWHERE});
    }
    for (const int64_t offset : weights.place_prepared(call)) plan.places.push_back({TS_WEIGHTS, 0, offset});
  }
  for (const ModelKernel& kernel : kernels) plan.kernel_symbols.push_back(kernel.symbol);
  plan.totals = {.call_count = std::ssize(plan.calls),
                 .place_count = std::ssize(plan.places),
                 .check_count = std::ssize(plan.checks),
                 .workspace_bytes = workspace.bytes,
                 .weights_bytes = weights.bytes()};
  return plan;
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
  const WorkspacePlan workspace = lay_out_workspace(program, kernels);
  WeightsLayout weights(program, kernels);
  ModelPlan plan = plan_calls(program, kernels, workspace, weights);
  plan.totals.isa = static_cast<int64_t>(target.isa);
  plan.totals.threads = target.threads;
  plan.totals.checksum_seed = checksum_seed(plan);
  plan.totals.checksum = weights.write(weights_file, plan.totals.checksum_seed, options);

  throw_if_stopped(options.stop);
  const Wrapper wrapper = compile_wrapper(plan, prefix, target);
  std::vector<Bytes> objects{wrapper.object};
  std::set<std::string> symbols;
  int64_t local_bytes = 0;
  for (const ModelKernel& kernel : kernels) {
    local_bytes = std::max(local_bytes, kernel.loops.run.local_bytes);
    if (symbols.insert(kernel.symbol).second) objects.push_back(kernel.object);
  }
  message::ModelLibraries linked =
      link_in_builder({std::move(objects), wrapper.functions, prefix, target}, options.stop);
  return {.prefix = prefix,
          .shared_library = std::move(linked.shared),
          .static_library = std::move(linked.archive),
          .weights_bytes = weights.bytes(),
          .workspace_bytes = workspace.bytes,
          .peak_live_bytes = workspace.peak_live_bytes,
          .cached_kernels = static_cast<int>(std::ranges::count(kernels, true, &ModelKernel::cached)),
          .live_bytes = workspace.live_bytes,
          .local_bytes = local_bytes};
}

}  // namespace tilesmith
