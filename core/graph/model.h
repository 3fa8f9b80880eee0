// An imported model: its nodes as the file has them, and the dataflow that they lower to.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/attributes.h"
#include "graph/dataflow.h"

namespace tilesmith {

using ValueId = Id<struct ValueTag>;

struct GraphValue {
  std::string name;
  TensorId tensor;    // in ImportedModel::flow, which has its type and shape; invalid where those are unknown
  int producer = -1;  // a position in Graph::nodes; none for inputs and initializers
};

struct GraphNode {
  std::string name;  // may be empty or repeated
  std::string op;    // "Conv"; with its domain when that is not ONNX's: "com.microsoft.Gelu"
  Attributes attributes;
  std::vector<ValueId> inputs;  // invalid where an optional one is omitted; outputs likewise
  std::vector<ValueId> outputs;
  std::string unsupported;  // why it cannot be computed, if it cannot
  // Of a Loop, a Scan, or an If that a run decides: so many nodes just before it are those of its graphs.
  int body_nodes = 0;
  int block = -1;  // of those too: where the dataflow enters the first of its graphs
};

// Functions and subgraphs are inlined. A node's position is what `origins` hold elsewhere.
struct Graph {
  std::vector<GraphValue> values;
  std::vector<GraphNode> nodes;  // each after those that it reads
  std::vector<ValueId> inputs;   // without initializers, but with inputs whose values were fixed
  std::vector<ValueId> outputs;

  const GraphValue& operator[](ValueId id) const { return values.at(id.index()); }
};

// An input's dimension that neither the file nor the options give a size.
struct UnboundSize {
  std::string input;
  int axis = -1;         // -1 when even the rank is unknown
  std::string symbol;    // what --dim sets; empty when it has no name, and then only --shape can
  std::string declared;  // the input's shape with its symbols: "batch x 3 x ? x ?"
  Shape known;           // the same, with -1 for each size that is open
};

// The model as it is at some of its sizes. Its variables have the model's numbers, and ranges of their own.
struct ImportedCase {
  Graph graph;
  Dataflow flow;
};

// Which runs a case serves, or why it serves none.
struct SizeCase {
  Size when;                            // in the model's own variables; no two cases hold at once
  std::vector<SizeVariable> variables;  // with the ranges that `when` leaves them
  SizeValues example;                   // sizes at which it holds, and passes all that it requires
  std::string refusal = {};             // if the model does not work there: the node and the cause
};

struct ImportedModel {
  std::string name;  // the file's stem
  std::string path;  // as messages give it
  int64_t opset = 0;
  std::string producer;
  Graph graph;
  Dataflow flow;  // its inputs leave out the fixed ones, and an output's tensor is invalid where it is unknown
  std::vector<std::string> notices;
  std::vector<std::string> warnings;  // about options that contradict each other
  std::vector<UnboundSize> unbound;
  std::vector<std::string> unsupported;  // a line for each distinct cause, with the nodes that have it
  std::vector<std::pair<std::string, int64_t>> opsets = {};          // each domain with its version
  std::vector<std::pair<std::string, std::string>> properties = {};  // what else the file says of itself

  // These are empty unless sizes vary. `graph` and `flow` are of cases[0], which has the widest ranges, and
  // `other_cases` follows the rest. Cases with a refusal come last, and have no entry there.
  std::vector<SizeVariable> variables = {};
  std::vector<std::vector<int64_t>> typical = {};  // for each variable, the values that tuning weighs, ascending
  std::vector<Dims> input_shapes = {};             // follows Dataflow::inputs, in `variables`
  std::vector<SizeCase> cases = {};
  std::vector<ImportedCase> other_cases = {};

  bool is_complete() const { return unbound.empty() && unsupported.empty(); }
  // Otherwise throws UserError, which lists all that is unsupported, or else each unbound size with its option.
  void require_complete() const;

  bool is_constant(ValueId value) const;
  std::string type_text(ValueId value) const;  // "float32[1x3x224x224]", or "?"
};

}  // namespace tilesmith
