// Pairs outputs with the inputs that they feed in the next run, as --state names them.
#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"
#include "onnx/import.h"

namespace onnx {
class GraphProto;
}

namespace tilesmith {

struct NamedState {
  int output = 0;  // a position among the graph's outputs
  std::string input;
  Dims shape = {};  // the input's, over the model's whole ranges
};

// In the order of the outputs. Throws UserError, as a usage error.
std::vector<NamedState> match_states(const onnx::GraphProto& graph, const ImportOptions& options);

// That the dataflow's output fits the input, which has this type. Each size that the input fixes is required of it.
void require_state_fits(FlowBuilder& builder, const NamedState& state, DType dtype);

}  // namespace tilesmith
