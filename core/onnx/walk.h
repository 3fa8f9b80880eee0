// The state of one walk over a model. importer.cpp has the walk and the plain nodes, and subgraphs.cpp the nodes that
// have graphs or call functions.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "onnx/control_nodes.h"
#include "onnx/findings.h"
#include "onnx/importer.h"
#include "onnx/needed_values.h"
#include "onnx/scope.h"
#include "onnx/storage_types.h"
#include "ops/sequences.h"

namespace tilesmith {

// What earlier walks over the model have found out too late.
struct Lessons {
  std::map<const onnx::NodeProto*, std::set<CarriedSize>> changing;  // by loop
  std::vector<LowEnd> low_ends;
};

class Importer {
 public:
  Importer(const ImportJob& job, Lessons& lessons)
      : proto_(job.proto),
        options_(job.options),
        lessons_(lessons),
        source_(job.source),
        functions_(job.proto),
        builder_(model_.flow),
        needed_(model_.flow, job.options, job.progress) {}

  ImportAttempt run(const BoundInputs& inputs, std::vector<Size> assumed) &&;

 private:
  using GraphProto = onnx::GraphProto;
  using NodeProto = onnx::NodeProto;

  // A node's outputs by position: tensors, or else containers.
  struct Results {
    OptionalArrays arrays;
    std::vector<Container> containers;
  };

  void add_model(const BoundInputs& inputs);
  // Names what has been required of the sizes since the last call, and says what is lowered from now on.
  void enter(std::string place);
  void enter(const std::string& op, const NodeProto& proto, const Scope& scope);
  int input_position(const std::string& name) const;
  ValueId define(Scope& scope, const std::string& name, TensorId tensor, int producer = -1);
  // Reading a value is what brings its fault, if it has one, to light.
  ValueId use(const Scope& scope, const std::string& name);
  int next_node() const;
  const Container* container(ValueId value) const;
  bool is_unknown(ValueId value) const;
  bool has_unknown_input(const GraphNode& node) const;
  void add_limit(const SizeLimit& limit);
  void add_inputs(const BoundInputs& bound, Scope& scope);
  void add_output(const onnx::ValueInfoProto& output, const Scope& scope);
  void add_weights(Scope& scope, const std::string& name, const StoredTensor& stored);
  // A name that is defined already has the user's value in the place of its initializer.
  void add_graph(const GraphProto& graph, Scope& scope);
  void add_nodes(const NodeList& nodes, Scope& scope);
  GraphNode read_node(const NodeProto& proto, const Scope& scope);
  // Records the node. An output that it could not compute is still usable where the file declares its shape.
  void finish_node(GraphNode node, const NodeProto& proto, Scope& scope, std::optional<Results> results = {});
  // Lists what is unsupported in the graphs of a node that was not lowered. Gives its inputs, then all that they read.
  std::vector<ValueId> survey(const GraphNode& node, const NodeProto& proto, const Scope& scope);
  TensorId declared_tensor(const std::string& name);
  void add_operator(GraphNode node, const NodeProto& proto, Scope& scope);
  Results lower(GraphNode& node, const NodeProto& proto, const Scope& scope);
  // Leaves the tensor's value at hand, or among the data, or else the node unsupported.
  void obtain(const ValueNeeded& needed, std::string_view what, GraphNode& node);
  void report(const Lack& lack, GraphNode& node);
  // Of a node that could not be lowered with data as an input: it may do with a constant there.
  void offer_constants(GraphNode& node, const NodeProto& proto);

  // subgraphs.cpp
  // The node then reads its graphs' results too.
  void lower_with_graphs(GraphNode& node, const NodeProto& proto, const Scope& scope, OpContext& context);
  // For the first inputs of a graph.
  std::vector<ValueId> values_of(const GraphProto& body, const Scope& scope, const std::vector<Array>& arrays);
  std::vector<Array> arrays_of(const std::vector<ValueId>& values) const;
  std::vector<ValueId> add_body(const GraphProto& body, Scope inner, const std::vector<ValueId>& inputs);
  bool is_decided_by_runs(const Size& value) const;
  void add_if(const NodeProto& proto, Scope& scope);
  bool reads_container(const NodeProto& proto, const Scope& scope) const;
  // Of a loop's limit or condition. Nothing if it cannot be known, and then the node may have become unsupported.
  std::optional<double> setting_of(ValueId value, GraphNode& node);
  // Sequences exist only at import, so a loop that has one is inlined for each trip.
  void add_written_loop(const NodeProto& proto, Scope& scope);
  Results results_of(const std::vector<ValueId>& carried, const std::vector<std::vector<ValueId>>& collected);
  // Inlines the body for each element. The node then reads the bodies' results too.
  void add_map(const NodeProto& proto, Scope& scope);
  ValueId element_of(ValueId sequence, size_t position, std::string name);
  void add_call(const NodeProto& proto, const Functions::Function& function, Scope& scope);
  // Gives the results of an inlined branch or function the names of the node's outputs.
  void pass_out(const NodeProto& proto, Scope& scope, const std::vector<ValueId>& results, size_t first_value);

  const onnx::ModelProto& proto_;
  const ImportOptions& options_;
  Lessons& lessons_;
  const TensorSource& source_;
  const Functions functions_;
  ImportedModel model_;
  FlowBuilder builder_;
  StorageTypes storage_types_;
  NeededValues needed_;
  Findings findings_;
  std::map<ValueId, Container> containers_;
  std::map<TensorId, Lack> data_;  // those that decide a shape or a branch, and that only a run knows
  std::map<ValueId, std::string> faults_;
  std::unordered_map<std::string, const onnx::TypeProto*> declared_;
  std::string place_;
  size_t named_checks_ = 0;
  int64_t nodes_seen_ = 0;
  int64_t nodes_done_ = 0;
  bool will_restart_ = false;  // probably: so a declared shape, which may be wrong, must not end the import
};

}  // namespace tilesmith
