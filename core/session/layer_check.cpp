#include "session/layer_check.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/conversion.h"
#include "graph/builder.h"
#include "graph/control_builder.h"
#include "tasks/extract.h"

namespace tilesmith {
namespace {

// Of the tolerance: for an integer that the run does not show, since what it moves is not checked by itself.
constexpr double kInnerShare = 1.0 / 16;
// Over more roundings in a row, the shifts would spread as ties do and could hide a fault. Then no tie is allowed for.
constexpr int kLongestSeries = 5;

bool is_quantize(const Expr& expr) { return expr.as<Apply>() != nullptr && expr.as<Apply>()->op == Op::Quantize; }

bool quantizes(const FlowTensor& tensor) {
  const auto* computed = tensor.as<flow::Computed>();
  if (computed == nullptr) return false;
  bool found = false;
  for (const Stage& stage : computed->stages) {
    for (const Expr& expr : {stage.body, stage.epilogue})
      visit(expr, [&](const Expr& part) { found |= is_quantize(part); });
  }
  return found;
}

bool dequantizes(const GraphNode& node) { return node.op.ends_with("DequantizeLinear"); }

// In the graph's order.
std::vector<ValueId> ends_of(const ImportedModel& model) {
  const Graph& graph = model.graph;
  const std::vector<bool> is_outside = outside_bodies(model.flow);
  const auto is_computed = [&](ValueId id) {
    if (!id.valid() || !graph[id].tensor.valid() || !is_outside[graph[id].tensor.index()]) return false;
    const auto is_from_data = [&](const Size& size) { return model.flow.control.has_inner_variable(size); };
    return graph[id].producer >= 0 && !model.is_constant(id) &&
           std::ranges::none_of(model.flow[graph[id].tensor].shape, is_from_data);
  };
  const auto is_rounded = [&](ValueId id) { return is_computed(id) && is_integer(model.flow[graph[id].tensor].dtype); };
  const auto is_real = [&](ValueId id) {
    return is_computed(id) && model.flow[graph[id].tensor].dtype == DType::Float32;
  };
  std::set<ValueId> ends;
  for (const FlowTensor& tensor : model.flow.tensors) {
    if (tensor.origins.empty() || !quantizes(tensor)) continue;
    const GraphNode& node = graph.nodes.at(tensor.origins.front());
    std::ranges::copy_if(node.outputs, std::inserter(ends, ends.end()), is_rounded);
    if (std::ranges::any_of(node.outputs, is_real) && is_real(node.inputs.at(0))) ends.insert(node.inputs[0]);
  }
  for (const GraphNode& node : graph.nodes) {
    if (dequantizes(node) && is_computed(node.inputs.at(0))) {
      std::ranges::copy_if(node.outputs, std::inserter(ends, ends.end()), is_real);
    }
  }
  return {ends.begin(), ends.end()};
}

// Before it is rounded, each value moves by `shift` times half the range of its type.
FlowTensor with_shifted_rounding(FlowTensor tensor, const Array& shift) {
  auto* computed = std::get_if<flow::Computed>(&tensor.definition);
  if (computed == nullptr) return tensor;
  const auto shifted = [&](const Expr& part) {
    if (!is_quantize(part)) return part;
    const std::vector<Expr>& operands = part.as<Apply>()->operands;
    const Expr half_range = literal(DType::Float32, std::ldexp(1, traits_of(part.dtype()).bits - 1));
    return quantize(part.dtype(), operands[0] + shift.at({}) * half_range, operands[1]);
  };
  for (Stage& stage : computed->stages) {
    stage.body = transform(stage.body, shifted);
    stage.epilogue = transform(stage.epilogue, shifted);
  }
  return tensor;
}

// The model with an input in the place of each of `ends`, for those who read it. Its inputs are the model's, a shift
// for the rounding of the ends, one for all other rounding, and then those. Its outputs are the model's, and then what
// it computes for each end.
ImportedModel cut_at(const ImportedModel& model, const std::vector<ValueId>& ends) {
  std::set<TensorId> cut;
  std::set<int> rounding;
  for (const ValueId end : ends) {
    cut.insert(model.graph[end].tensor);
    const GraphNode& node = model.graph.nodes.at(model.graph[end].producer);
    if (dequantizes(node)) rounding.insert(model.graph[node.inputs.at(0)].producer);
    if (is_integer(model.flow[model.graph[end].tensor].dtype)) rounding.insert(model.graph[end].producer);
  }
  ImportedModel result = model;
  Dataflow& flow = result.flow;
  flow.tensors.clear();
  flow.checks.clear();
  FlowBuilder builder(flow);
  const Array shift = builder.add({"input", DType::Float32, {}, flow::Given{}});
  const Array inner_shift = builder.add({"input", DType::Float32, {}, flow::Given{}});
  std::vector<TensorId> computed;
  std::vector<TensorId> read;
  std::vector<size_t> starts;
  for (const FlowTensor& old : model.flow.tensors) {
    starts.push_back(flow.tensors.size());
    FlowTensor tensor = with_operands(old, [&](TensorId id) { return read[id.index()]; });
    const bool rounds = std::ranges::any_of(old.origins, [&](int node) { return rounding.contains(node); });
    computed.push_back(builder.add(with_shifted_rounding(std::move(tensor), rounds ? shift : inner_shift)).id);
    const bool is_cut = cut.contains(TensorId(read.size()));
    read.push_back(is_cut ? builder.add({"input", old.dtype, old.shape, flow::Given{}}).id : computed.back());
  }
  starts.push_back(flow.tensors.size());
  flow.control = with_tensors(std::move(flow.control), computed, starts);
  for (FlowPort& port : flow.inputs) port.tensor = computed[port.tensor.index()];
  for (FlowPort& port : flow.outputs) port.tensor = computed[port.tensor.index()];
  flow.inputs.push_back({"shift", shift.id});
  flow.inputs.push_back({"inner_shift", inner_shift.id});
  for (const ValueId end : ends) {
    const GraphValue& value = model.graph[end];
    flow.inputs.push_back({value.name, read[value.tensor.index()]});
    flow.outputs.push_back({value.name, computed[value.tensor.index()]});
  }
  for (GraphValue& value : result.graph.values) {
    if (value.tensor.valid()) value.tensor = computed[value.tensor.index()];
  }
  return result;
}

// The elements of `actual`, each held to the range that the runs give it. The first run has no shifts.
TensorData nearest_within(const TensorData& actual, const TensorSets& runs, size_t position) {
  const TensorData& exact = runs.front().at(position);
  const DType dtype = exact.dtype();
  if (actual.dtype() != dtype || actual.shape() != exact.shape()) return exact;
  Bytes bytes = to_bytes(exact.bytes());
  for (int64_t i = 0; i < exact.size(); ++i) {
    double low = exact.real_at(i);
    double high = low;
    const double value = actual.real_at(i);
    if (value == low || std::isnan(value) || std::isnan(low)) continue;
    for (const std::vector<TensorData>& run : runs) {
      low = std::min(low, run[position].real_at(i));
      high = std::max(high, run[position].real_at(i));
    }
    write_scalar(dtype, bytes.data(), i, make_scalar(dtype, std::clamp(value, low, high)));
  }
  return {dtype, exact.shape(), std::move(bytes)};
}

// The most roundings in a row between one input and the next.
int longest_series(const Dataflow& flow) {
  std::vector<int> lengths;
  for (const FlowTensor& tensor : flow.tensors) {
    int before = 0;
    for (const TensorId operand : tensor.operands()) before = std::max(before, lengths[operand.index()]);
    lengths.push_back(before + (quantizes(tensor) ? 1 : 0));
  }
  return std::ranges::max(lengths);
}

// `given` has room for the two shifts at `position`.
TensorSets with_each_shift(std::vector<TensorData> given, size_t position, double shift) {
  const auto scalar = [](double x) { return TensorData::of(DType::Float32, {}, std::vector{static_cast<float>(x)}); };
  TensorSets sets;
  for (const auto& [end, inner] : {std::pair{0, 0}, {-1, -1}, {-1, 1}, {1, -1}, {1, 1}}) {
    given[position] = scalar(end * shift);
    given[position + 1] = scalar(inner * shift * kInnerShare);
    sets.push_back(given);
  }
  return sets;
}

}  // namespace

bool is_quantized(const Model& model) {
  return model.imported && std::ranges::any_of(model.imported->flow.tensors, quantizes);
}

std::vector<std::string> layer_ends(const Model& model) {
  std::vector<std::string> names;
  for (const ValueId end : ends_of(*model.imported)) names.push_back(model.imported->graph[end].name);
  return names;
}

LayerCheck check_by_layers(const Model& model, const std::vector<TensorData>& inputs, const NamedTensors& run,
                           const Tolerance& tolerance, const RunProgram& run_program) {
  const ImportedModel& imported = *model.imported;
  const Graph& graph = imported.graph;
  std::vector<ValueId> ends;
  std::set<TensorId> cut;
  std::vector<TensorData> given = inputs;
  given.resize(inputs.size() + 2);
  for (const ValueId end : ends_of(imported)) {
    const FlowTensor& tensor = imported.flow[graph[end].tensor];
    const auto found = run.find(graph[end].name);
    if (found == run.end()) continue;
    const TensorData value = fitted(found->second, tensor.dtype);
    if (value.dtype() != tensor.dtype || dims_of(value.shape()) != tensor.shape ||
        !cut.insert(graph[end].tensor).second)
      continue;
    ends.push_back(end);
    given.push_back(value);
  }
  const ImportedModel reference = cut_at(imported, ends);
  const bool allows_ties = longest_series(reference.flow) <= kLongestSeries;
  const TensorSets sets = with_each_shift(given, inputs.size(), allows_ties ? tolerance.relative : 0);
  const TensorSets results = run_program(extract_program(reference, {.fuse = false}), sets);

  LayerCheck report;
  const auto note = [&](ValueId value, TensorCheck check) {
    if (check.passed() || (report.first_fault && report.node <= graph[value].producer)) return;
    if (!allows_ties) check.fault += " (too many roundings are hidden to allow for ties)";
    report.first_fault = std::move(check);
    report.node = graph[value].producer;
  };
  const std::vector<TensorData>& exact = results.at(0);
  const size_t first_end = graph.outputs.size();
  for (size_t i = 0; i < ends.size(); ++i) {
    const TensorData& actual = given[inputs.size() + 2 + i];
    const TensorData& expected = exact.at(first_end + i);
    if (is_integer(actual.dtype())) {
      ++report.tensors;
      for (int64_t at = 0; at < actual.size(); ++at) report.ties += actual.integer_at(at) != expected.integer_at(at);
    }
    note(ends[i], check_tensor(graph[ends[i]].name, actual, nearest_within(actual, results, first_end + i), tolerance));
  }
  for (size_t i = 0; i < first_end; ++i) {
    const ValueId output = graph.outputs[i];
    const std::string& name = graph[output].name;
    if (std::ranges::find(ends, output) != ends.end() || !run.contains(name)) continue;
    const TensorData actual = fitted(run.at(name), exact[i].dtype());
    note(output, check_tensor(name, actual, nearest_within(actual, results, i), tolerance));
  }
  return report;
}

void excuse_by_ties(std::vector<TensorCheck>& outputs, const LayerCheck& layers, std::string_view remark) {
  for (TensorCheck& output : outputs) {
    if (output.passed()) continue;
    output.fault.clear();
    output.note = "layer by layer";
    if (layers.ties > 0) output.note += fmt::format(", but for ties: {} in {} tensors", layers.ties, layers.tensors);
    output.note += remark;
  }
}

}  // namespace tilesmith
