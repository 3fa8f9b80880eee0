#include "tasks/extract.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "graph/control_builder.h"
#include "passes/patterns.h"
#include "passes/views.h"
#include "tasks/block_writer.h"
#include "tasks/exposed.h"
#include "tasks/regimes.h"
#include "tasks/typical_runs.h"

namespace tilesmith {
namespace {

// In an incomplete model, whatever a node that was not lowered reads stands in for the outputs beyond it.
void add_frontier(const Graph& graph, Dataflow& flow) {
  const auto is_unknown = [&](ValueId value) { return value.valid() && !graph[value].tensor.valid(); };
  std::set<ValueId> added;
  for (const GraphNode& node : graph.nodes) {
    if (node.unsupported.empty() && std::ranges::none_of(node.inputs, is_unknown)) continue;
    for (const ValueId input : node.inputs) {
      if (!input.valid() || is_unknown(input) || !added.insert(input).second) continue;
      flow.outputs.push_back({graph[input].name, graph[input].tensor});
    }
  }
  flow.states.clear();  // the positions of the outputs change
  std::erase_if(flow.outputs, [&](const FlowPort& port) {
    return !port.tensor.valid() || flow[port.tensor].as<flow::Given>() != nullptr ||
           flow[port.tensor].as<flow::Fixed>() != nullptr || flow[view_base(flow, port.tensor)].keeps_narrow;
  });
}

// One case of a model. A model of fixed sizes has one too.
struct Source {
  const Graph* graph = nullptr;
  Dataflow flow;        // with the named values watched
  std::string refusal;  // if it serves no run
};

Source source_of(const ImportedModel& model, size_t number, const std::vector<std::string>& extra_outputs) {
  if (number > 0 && !model.cases[number].refusal.empty()) return {.refusal = model.cases[number].refusal};
  if (number > 0 && !model.is_complete()) return {.refusal = "the model is incomplete"};
  Source source = number == 0 ? Source{&model.graph, model.flow}
                              : Source{&model.other_cases.at(number - 1).graph, model.other_cases[number - 1].flow};
  std::unordered_map<std::string_view, TensorId> named;
  for (const GraphValue& value : source.graph->values) {
    if (value.tensor.valid() && named.emplace(value.name, value.tensor).second) {
      source.flow.watched.push_back({value.name, value.tensor});
    }
  }
  if (!model.is_complete()) add_frontier(*source.graph, source.flow);
  for (const std::string& name : extra_outputs) {
    if (!named.contains(name) && number == 0) fail("{} has no value named '{}'", model.path, name);
    if (!named.contains(name)) return {.refusal = fmt::format("there is no value named '{}' at these sizes", name)};
    source.flow.outputs.push_back({name, named.at(name)});
  }
  return source;
}

// An output has one buffer, and so one type and one rank.
std::string disagreement(const Dataflow& first, const Dataflow& other) {
  for (size_t i = 0; i < first.outputs.size(); ++i) {
    const FlowTensor& usual = first[first.outputs[i].tensor];
    const FlowTensor& own = other[other.outputs.at(i).tensor];
    if (own.dtype == usual.dtype && own.rank() == usual.rank()) continue;
    return fmt::format("the output '{}' would be {} of rank {}, and is {} of rank {} at other sizes",
                       first.outputs[i].name, to_string(own.dtype), own.rank(), to_string(usual.dtype), usual.rank());
  }
  return "";
}

std::vector<Source> sources_of(const ImportedModel& model, const std::vector<std::string>& extra_outputs) {
  std::vector<Source> sources;
  for (size_t number = 0; number < std::max<size_t>(model.cases.size(), 1); ++number) {
    Source source = source_of(model, number, extra_outputs);
    if (number > 0 && source.refusal.empty()) source.refusal = disagreement(sources[0].flow, source.flow);
    sources.push_back(std::move(source));
  }
  return sources;
}

size_t case_serving(const ImportedModel& model, std::span<const int64_t> sizes) {
  const auto holds = [&](const SizeCase& one) { return !sizes.empty() && one.when.at(sizes) != 0; };
  const auto found = std::ranges::find_if(model.cases, holds);
  return found != model.cases.end() && found->refusal.empty() ? found - model.cases.begin() : 0;
}

Buffer port_buffer(const Dataflow& flow, const FlowPort& port, Buffer::Kind kind, const Dims& shape) {
  return {port.name, kind, flow[port.tensor].dtype, bound_shape(shape), {}, is_fixed(shape) ? Dims() : shape};
}

Buffer output_buffer(const std::vector<Source>& sources, size_t position) {
  const Dataflow& first = sources[0].flow;
  const Dims& usual = first[first.outputs[position].tensor].shape;
  Buffer buffer = port_buffer(first, first.outputs[position], Buffer::Kind::Output, usual);
  for (const Source& source : sources) {
    if (!source.refusal.empty()) continue;
    const Dims& own = source.flow[source.flow.outputs[position].tensor].shape;
    if (own != usual) buffer.varying = usual;
    for (size_t d = 0; d < own.size(); ++d) buffer.shape[d] = std::max(buffer.shape[d], own[d].high());
  }
  return buffer;
}

// Of a dataflow with control: the results of its products and convolutions that every run computes once.
std::vector<std::string> values_outside_bodies(const Dataflow& flow) {
  const std::vector<bool> is_outside = outside_bodies(flow);
  std::vector<std::string> names;
  for (const FlowPort& port : flow.watched) {
    const FlowTensor& tensor = flow[port.tensor];
    if (!is_outside[port.tensor.index()] || tensor.as<flow::Computed>() == nullptr || !is_contraction(tensor)) continue;
    if (std::ranges::count(flow.outputs, port.name, &FlowPort::name) == 0) names.push_back(port.name);
  }
  return names;
}

// Holds the cases while their calls join one program.
class Extraction {
 public:
  Extraction(const ImportedModel& model, const ExtractOptions& options)
      : model_(model), options_(options), sources_(sources_of(model, options.extra_outputs)), program_{model.name} {
    program_.variables = model.variables;
    const auto has_control = [](const Source& source) { return !source.flow.control.is_straight(); };
    if (std::ranges::any_of(sources_, has_control)) {
      program_.control = control_ = std::make_shared<ControlPlan>();
      control_->cases.resize(sources_.size());
    }
    add_ports();
    for (size_t number = 0; number < model.cases.size(); ++number) add_case(number);
  }

  // Each buffer that holds one of the named values in a run at `sizes` becomes an output.
  ExposedProgram run(const std::vector<std::string>& names, std::span<const int64_t> sizes) && {
    ExposedProgram exposed;
    CaseWriter writer(program_, model_.graph);
    for (size_t number = 0; number < sources_.size(); ++number) {
      Source& source = sources_[number];
      if (!source.refusal.empty()) continue;
      if (control_) {
        write_blocks(program_, *control_, writer, static_cast<int>(number), *source.graph, source.flow,
                     [&](Dataflow block) { return plan_flow(std::move(block), options_.fuse, options_.precision); });
        continue;
      }
      std::map<std::string, DType> types;
      for (const FlowPort& port : source.flow.watched) {
        if (std::ranges::count(names, port.name) > 0) types.emplace(port.name, source.flow[port.tensor].dtype);
      }
      const PlannedFlow planned = plan_flow(std::move(source.flow), options_.fuse, options_.precision, growing_);
      const std::vector<BufferId> buffers = writer.write(static_cast<int>(number), *source.graph, planned);
      if (number == case_serving(model_, sizes)) exposed.values = expose(number, planned, buffers, types, sizes);
    }
    if (!program_.variables.empty() || control_) {
      std::vector<SizeValues> examples;
      for (const SizeCase& one : model_.cases) examples.push_back(one.example);
      program_.typical = typical_runs(program_, model_.typical, examples);
      if (control_) program_.typical = with_typical_inner_sizes(program_, program_.typical);
      choose_regimes(program_, examples);
    }
    for (const Task& task : program_.tasks) {
      if (const std::optional<Refusal> fault = verify(task.dag)) broken(task.name + ": " + fault->reason);
    }
    exposed.program = std::move(program_);
    return exposed;
  }

 private:
  // The buffers of the inputs come first, and then those of the outputs, as CaseWriter expects.
  void add_ports() {
    const Dataflow& flow = sources_[0].flow;
    for (size_t i = 0; i < flow.inputs.size(); ++i) {
      const Dims& shape = model_.input_shapes.empty() ? flow[flow.inputs[i].tensor].shape : model_.input_shapes.at(i);
      program_.inputs.emplace_back(program_.buffers.size());
      program_.buffers.push_back(port_buffer(flow, flow.inputs[i], Buffer::Kind::Input, shape));
    }
    for (size_t i = 0; i < flow.outputs.size(); ++i) {
      program_.outputs.emplace_back(program_.buffers.size());
      program_.buffers.push_back(output_buffer(sources_, i));
    }
    for (const FlowState& state : flow.states) add_state(state);
    const auto is_state = [&](BufferId id) { return program_.buffer(id).kind == Buffer::Kind::State; };
    std::erase_if(program_.inputs, is_state);
    std::erase_if(program_.outputs, is_state);
  }

  void add_state(const FlowState& ports) {
    ProgramState state{program_.inputs.at(ports.input), program_.outputs.at(ports.output)};
    const GrowingState growing{ports, program_.buffer(state.present).shape};
    state.in_place = !control_ && std::ranges::all_of(sources_, [&](const Source& source) {
      return !source.refusal.empty() || only_appends(source.flow, growing);
    });
    if (state.in_place) growing_.push_back(growing);
    program_.buffers[state.past.index()].kind = program_.buffers[state.present.index()].kind = Buffer::Kind::State;
    program_.states.push_back(state);
  }

  void add_case(size_t number) {
    const auto& [graph, flow, refusal] = sources_[number];
    const auto shape_of = [&](BufferId id) {
      if (!refusal.empty()) return Dims(program_.buffer(id).shape.size());
      return flow[flow.outputs[id.index() - flow.inputs.size()].tensor].shape;
    };
    ProgramCase one{model_.cases[number].when, flow.sizes.required};
    if (!refusal.empty()) one.checks = {{0, refusal}};
    for (const BufferId output : program_.outputs) one.output_shapes.push_back(shape_of(output));
    for (const ProgramState& state : program_.states) one.state_shapes.push_back(shape_of(state.present));
    program_.cases.push_back(std::move(one));
  }

  // A temporary of one case, which is empty in the others.
  void make_output(BufferId id, size_t own_case) {
    Buffer& buffer = program_.buffers[id.index()];
    buffer.kind = Buffer::Kind::Output;
    program_.outputs.push_back(id);
    for (size_t number = 0; number < program_.cases.size(); ++number) {
      program_.cases[number].output_shapes.push_back(number == own_case ? buffer.dims() : Dims(buffer.shape.size()));
    }
  }

  std::vector<ExposedValue> expose(size_t number, const PlannedFlow& planned, const std::vector<BufferId>& buffers,
                                   const std::map<std::string, DType>& types, std::span<const int64_t> sizes) {
    std::vector<ExposedValue> values;
    for (const FlowPort& port : planned.flow.watched) {
      const auto& [storage, placement] = planned.layout.locations[port.tensor.index()];
      const BufferId id = types.contains(port.name) && storage.valid() ? buffers[storage.index()] : BufferId();
      if (!id.valid()) continue;
      if (program_.buffer(id).kind == Buffer::Kind::Temporary) make_output(id, number);
      if (program_.buffer(id).kind != Buffer::Kind::Output) continue;
      const size_t output = std::ranges::find(program_.outputs, id) - program_.outputs.begin();
      values.push_back({port.name, output, shape_at(planned.flow[port.tensor].shape, sizes),
                        shape_at(placement.strides, sizes), placement.offset.at(sizes),
                        is_signed_integer(types.at(port.name))});
    }
    return values;
  }

  const ImportedModel& model_;
  const ExtractOptions& options_;
  std::vector<Source> sources_;
  std::vector<GrowingState> growing_;
  Program program_;
  std::shared_ptr<ControlPlan> control_;  // the program's
};

}  // namespace

Program extract_program(const ImportedModel& model, const ExtractOptions& options) {
  return extract_exposed(model, options, {}).program;
}

ExposedProgram extract_exposed(const ImportedModel& model, const ExtractOptions& options,
                               const std::vector<std::string>& names, std::span<const int64_t> sizes) {
  return Extraction(model, options).run(names, sizes);
}

std::vector<std::string> observable_values(const ImportedModel& model, std::span<const int64_t> sizes) {
  Dataflow flow = source_of(model, case_serving(model, sizes), {}).flow;
  if (!flow.control.is_straight()) return values_outside_bodies(flow);
  const PlannedFlow planned = plan_flow(std::move(flow), true);
  std::set<std::string_view> outputs;
  for (const FlowPort& port : planned.flow.outputs) outputs.insert(port.name);
  std::vector<std::string> names;
  for (const FlowPort& port : planned.flow.watched) {
    const TensorId base = view_base(planned.flow, port.tensor);
    const bool stored = planned.fusion.is_result(base) || planned.flow[base].as<flow::Joined>() != nullptr;
    if (stored && !outputs.contains(port.name)) names.push_back(port.name);
  }
  return names;
}

}  // namespace tilesmith
