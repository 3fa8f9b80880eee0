#include "onnx/control_nodes.h"

#include <algorithm>

#include "ops/data_operands.h"
#include "ops/formulas.h"
#include "ops/operands.h"
#include "ops/size_needs.h"

namespace tilesmith {
namespace {

using namespace formula;
using Arrays = std::vector<Array>;

constexpr int64_t kUsualLimit = 16;  // of a loop's trips, where data gives it

void set_outputs(OpContext& op, const Arrays& results) {
  if (std::ssize(results) < op.output_count()) {
    fail("it has {} outputs, but its graph gives {}", op.output_count(), results.size());
  }
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, results[i]);
}

Arrays inputs_from(const OpContext& op, int first, int end) {
  Arrays inputs;
  for (int position = first; position < end; ++position) inputs.push_back(op.input(position));
  return inputs;
}

void lower_if(OpContext& op, const Subgraphs& subgraphs) {
  const auto branch = [&](const char* name) {
    const onnx::GraphProto& graph = subgraphs.graph(name);
    if (graph.output_size() != op.output_count()) fail("{} has {} outputs", name, graph.output_size());
    return [&] { return subgraphs.add(graph, {}); };
  };
  const Dims of_sizes = op.definition(op.input(0)).size_values;
  ControlBuilder control(op);
  set_outputs(op, of_sizes.empty()
                      ? control.choose(op.input(0), branch("then_branch"), branch("else_branch"))
                      : control.choose(1 - equal(of_sizes[0], 0), branch("then_branch"), branch("else_branch")));
}

Size most_trips(OpContext& op) {
  scalar_input(op, 0);
  const SizeOperand limit = size_operands(op, 0).front();
  if (limit.known) return min(*limit.known, kLargestSizeVariable);
  return size_from(op, clamped(limit.element(), 0, kLargestSizeVariable),
                   {.most = kLargestSizeVariable, .usual = kUsualLimit});
}

// The results of a loop that never runs, and whose body does not fit its inputs. The file must say what it would give.
std::optional<Arrays> without_trips(OpContext& op, const onnx::GraphProto& body, Arrays carried) {
  for (int i = static_cast<int>(carried.size()) + 1; i < body.output_size(); ++i) {
    const onnx::TypeProto::Tensor& type = body.output(i).type().tensor_type();
    if (!type.has_shape() || type.elem_type() == 0) return std::nullopt;
    Dims shape = {0};
    for (const auto& dimension : type.shape().dim()) shape.emplace_back(std::max<int64_t>(dimension.dim_value(), 0));
    carried.push_back(op.expand(op.scalar(op.dtype_of(type.elem_type()), 0), shape));
  }
  return carried;
}

// As in ONNX Runtime, the body's condition counts also where the node is given none.
void lower_loop(OpContext& op, const Subgraphs& subgraphs) {
  const onnx::GraphProto& body = subgraphs.graph("body");
  LoopForm form{.carried = inputs_from(op, 2, op.input_count()), .changing = subgraphs.changing};
  const int64_t carried = std::ssize(form.carried);
  if (body.input_size() != carried + 2 || body.output_size() < carried + 1) {
    fail("it carries {} values, but its body has {} inputs and {} outputs", carried, body.input_size(),
         body.output_size());
  }
  form.collects_backwards.resize(body.output_size() - 1 - carried);
  if (op.has_input(0)) form.most_trips = most_trips(op);
  if (op.has_input(1)) form.starts = scalar_input(op, 1);
  const auto trip = [&](const Size& number, const Arrays& values) {
    Arrays inputs = counter_and_condition(op, body, number);
    inputs.insert(inputs.end(), values.begin(), values.end());
    const Arrays results = subgraphs.add(body, inputs);
    const auto first_collected = results.begin() + 1 + carried;
    return Trip{op.reshape(results[0], {}), {results.begin() + 1, first_collected}, {first_collected, results.end()}};
  };
  try {
    set_outputs(op, ControlBuilder(op).repeat(form, trip));
  } catch (const UserError& error) {
    const bool never_runs = form.most_trips && op.holds(at_most(*form.most_trips, 0));
    const std::optional<Arrays> results = never_runs ? without_trips(op, body, form.carried) : std::nullopt;
    if (!results || error.kind() != UserError::Kind::Failed) throw;
    set_outputs(op, *results);
  }
}

// `x` with one dimension moved to another place.
Array moved(OpContext& op, const Array& x, int from, int to) {
  std::vector<int> order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return op.transpose(x, order);
}

// Zeros stand for an entry of an axis that has none, in a body that never runs.
Array entry(OpContext& op, const Array& x, const Size& position) {
  const Dims shape(x.shape.begin() + 1, x.shape.end());
  return x.shape[0] == 0 ? op.expand(op.scalar(x.dtype, 0), shape) : op.reshape(op.slice(x, 0, position, 1), shape);
}

Size common_length(OpContext& op, const Arrays& tensors) {
  for (const Array& x : tensors) require_rank(x, 1, kMaxRank, "an input that is scanned");
  Size length = tensors.at(0).shape[0];
  for (const Array& x : tensors) {
    length = require_equal(op, length, x.shape[0], "its inputs have {} and {} entries", length, x.shape[0]);
  }
  return length;
}

std::vector<int64_t> one_for_each(const OpContext& op, std::string_view name, int64_t count) {
  const std::vector<int64_t> values = op.integers(name, std::vector<int64_t>(count));
  if (std::ssize(values) != count) fail("{} has {} entries instead of {}", name, values.size(), count);
  return values;
}

// `inputs` are the states, and then the tensors to scan.
Arrays scan(OpContext& op, const Subgraphs& subgraphs, const Arrays& inputs) {
  const onnx::GraphProto& body = subgraphs.graph("body");
  const int64_t scanned = op.integer("num_scan_inputs");
  const int64_t states = std::ssize(inputs) - scanned;
  if (scanned < 1 || states < 0 || body.input_size() != std::ssize(inputs) || body.output_size() < states) {
    fail("its inputs, num_scan_inputs and its body do not fit each other");
  }
  const int64_t collected = body.output_size() - states;
  const auto axes = one_for_each(op, "scan_input_axes", scanned);
  const auto backwards = one_for_each(op, op.opset() < 9 ? "directions" : "scan_input_directions", scanned);
  const auto output_axes = one_for_each(op, "scan_output_axes", collected);
  Arrays sequences(inputs.begin() + states, inputs.end());
  for (int64_t s = 0; s < scanned; ++s) {
    sequences[s] = moved(op, sequences[s], resolve_axis(axes[s], sequences[s].rank()), 0);
  }
  const Size length = common_length(op, sequences);
  LoopForm form{length, {}, {inputs.begin(), inputs.begin() + states}, {}, subgraphs.changing};
  for (const int64_t direction : one_for_each(op, "scan_output_directions", collected)) {
    form.collects_backwards.push_back(direction != 0);
  }
  Arrays results = ControlBuilder(op).repeat(form, [&](const Size& trip, Arrays values) {
    for (int64_t s = 0; s < scanned; ++s) {
      values.push_back(entry(op, sequences[s], backwards[s] != 0 ? length - 1 - trip : trip));
    }
    const Arrays next = subgraphs.add(body, values);
    return Trip{{}, {next.begin(), next.begin() + states}, {next.begin() + states, next.end()}};
  });
  for (int64_t c = 0; c < collected; ++c) {
    Array& result = results[states + c];
    result = moved(op, result, 0, resolve_axis(output_axes[c], result.rank()));
  }
  return results;
}

// Before opset 9 every tensor has a batch in front.
void lower_scan(OpContext& op, const Subgraphs& subgraphs) {
  if (op.opset() >= 9) return set_outputs(op, scan(op, subgraphs, op.inputs()));
  if (op.has_input(0)) unsupported("sequence_lens");
  const Arrays batches = inputs_from(op, 1, op.input_count());
  if (batches.empty()) fail("it has nothing to scan");
  LoopForm form{common_length(op, batches)};
  form.collects_backwards.resize(subgraphs.graph("body").output_size());
  set_outputs(op, ControlBuilder(op).repeat(form, [&](const Size& trip, const Arrays&) {
    Arrays inputs;
    for (const Array& batch : batches) inputs.push_back(entry(op, batch, trip));
    return Trip{{}, {}, scan(op, subgraphs, inputs)};
  }));
}

}  // namespace

bool is_control_node(const std::string& op) { return op == "If" || op == "Loop" || op == "Scan"; }

void lower_control_node(const std::string& op, OpContext& context, const Subgraphs& subgraphs) {
  (op == "If" ? lower_if : op == "Loop" ? lower_loop : lower_scan)(context, subgraphs);
}

std::vector<Array> counter_and_condition(FlowBuilder& builder, const onnx::GraphProto& body, const Size& trip) {
  const auto shape_of = [&](int input) { return Shape(body.input(input).type().tensor_type().shape().dim_size(), 1); };
  Array counter = builder.sizes(shape_of(0), {trip});
  // As a size, a counter with no limit would make tensors of no limit. As data, --bound limits them.
  if (trip.high() >= kLargestSizeVariable) counter = ControlBuilder(builder).as_data(counter);
  return {counter, builder.expand(builder.scalar(DType::Bool, 1), dims_of(shape_of(1)))};
}

}  // namespace tilesmith
