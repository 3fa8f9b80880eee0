#include "measure/task_setup.h"

#include <algorithm>
#include <cmath>

#include "compute/dag_json.h"
#include "compute/evaluator.h"
#include "compute/rounding.h"
#include "compute/subnormals.h"
#include "measure/trial_sizes.h"
#include "runner/trial_data.h"

namespace tilesmith {
namespace {

constexpr int kSampledPoints = 48;

// Like trained weights, these keep a sum near 1, where the activation after it does not hide a fault by saturating.
float weight_scale(const Dag& dag, TensorId weights) {
  int64_t terms = 1;
  for (const Stage& stage : dag.stages) {
    if (stage.reducer == Op::Add && stage.reads(weights)) terms = std::max(terms, stage.reduction_size());
  }
  return std::min(1.0F, std::exp2(1 - std::round(std::log2(static_cast<float>(terms)) / 2)));
}

std::vector<message::TrialArgument> arguments_of(const Dag& dag, bool positive) {
  const std::map<TensorId, TrialSize> sizes = trial_sizes(dag);
  std::vector<message::TrialArgument> arguments;
  for (const TensorId id : dag.arguments()) {
    const Tensor& tensor = dag.tensor(id);
    arguments.push_back({.dtype = tensor.dtype,
                         .span = element_span(tensor.shape, tensor.strides),
                         .elements = element_count(tensor.shape),
                         .output = tensor.role == Role::Output,
                         .constant = tensor.role == Role::Constant,
                         .data = to_bytes(tensor.table.bytes()),
                         .seed = arguments.size(),
                         .scale = tensor.role == Role::Constant ? weight_scale(dag, id) : 1,
                         .positive = positive,
                         .rounding = tensor.role == Role::Output ? allowed_rounding(dag, tensor.dtype) : 0});
    const auto size = sizes.find(id);
    if (size == sizes.end() || !arguments.back().data.empty()) continue;
    arguments.back().scale = size->second.scale;
    if (const std::optional<double> value = size->second.value) {
      arguments.back().data.resize(byte_size(tensor.dtype));
      write_scalar(tensor.dtype, arguments.back().data.data(), 0, make_scalar(tensor.dtype, *value));
    }
  }
  return arguments;
}

std::vector<OutputSample> samples_on(const Dag& dag, const std::vector<message::TrialArgument>& arguments) {
  std::vector<Bytes> contents;
  std::vector<const void*> inputs;
  for (const message::TrialArgument& argument : arguments) {
    if (argument.output) continue;
    fill_argument(argument, contents.emplace_back(argument.bytes()));
    inputs.push_back(contents.back().data());
  }
  return sample_outputs(dag, inputs, kSampledPoints, 0);
}

}  // namespace

message::SetTask describe_task(const Task& task) {
  const Dag& dag = task.dag;
  message::SetTask setup{
      .task = structural_key(dag), .arguments = arguments_of(dag, false), .keeps_subnormals = keeps_subnormals(dag)};
  std::vector<OutputSample> samples = samples_on(dag, setup.arguments);
  // A root or a logarithm needs positive inputs, or its output would be mostly NaN and prove little.
  const auto is_finite = [&](const OutputSample& sample) {
    return std::isfinite(to_double(setup.arguments[sample.argument].dtype, sample.value));
  };
  if (!std::ranges::all_of(samples, is_finite)) {
    setup.arguments = arguments_of(dag, true);
    samples = samples_on(dag, setup.arguments);
  }
  for (const OutputSample& sample : samples) {
    const DType dtype = setup.arguments[sample.argument].dtype;
    setup.expected.push_back({sample.argument, sample.offset, Bytes(byte_size(dtype))});
    write_scalar(dtype, setup.expected.back().value.data(), 0, sample.value);
  }
  return setup;
}

}  // namespace tilesmith
